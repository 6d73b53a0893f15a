package rig

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"time"
)

// serverTimes matches the times in a reply that other machines have stamped, up to the second.
var serverTimes = regexp.MustCompile(`"(?:creationTimestamp|deletionTimestamp|renewTime|lastTransitionTime)":"[-\dT:]{19}`)

// Skew has the rest of the cluster seem to be ahead of the client's clock, or
// behind. Replies are then JSON, in which the times can be rewritten.
func (p *Proxy) Skew(ahead time.Duration) { p.ahead.Store(int64(ahead)) }

func (p *Proxy) skewRequest(r *http.Request) {
	if p.ahead.Load() != 0 {
		r.Header.Set("Accept", "application/json")
	}
}

func (p *Proxy) skewReply(r *http.Response) error {
	if ahead := time.Duration(p.ahead.Load()); ahead != 0 {
		r.Header.Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
		r.Body = &skewedBody{Closer: r.Body, lines: bufio.NewReader(r.Body), ahead: ahead}
	}
	return nil
}

// skewedBody works line by line, which is how a watch comes.
type skewedBody struct {
	io.Closer
	lines *bufio.Reader
	ahead time.Duration
	rest  []byte
}

func (b *skewedBody) Read(p []byte) (int, error) {
	if len(b.rest) == 0 {
		line, err := b.lines.ReadBytes('\n')
		if len(line) == 0 {
			return 0, err
		}
		b.rest = serverTimes.ReplaceAllFunc(line, b.shift)
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

func (b *skewedBody) shift(field []byte) []byte {
	const layout = "2006-01-02T15:04:05"
	name := len(field) - len(layout)
	stamp, _ := time.Parse(layout, string(field[name:])) // The server wrote it.
	return stamp.Add(b.ahead).AppendFormat(field[:name:name], layout)
}
