package metadata

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Time parses s by the first layout that fits, or returns the zero time. A
// year that no notice can have counts as unreadable.
func Time(s string, zone *time.Location, layouts ...string) time.Time {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, strings.TrimSpace(s), zone); err == nil && notice.Plausible(t) {
			return t.UTC()
		}
	}
	return time.Time{}
}

// Text is a JSON field that should be a string. Any other value is kept as it
// was written, so that one odd field does not make its entry unreadable.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(raw []byte) error {
	var s string
	if json.Unmarshal(raw, &s) != nil {
		s = string(raw)
	}
	*t = Text(s)
	return nil
}

// Skip records in a report that an entry of a list was not understood. Its
// notice, if it had one, stands.
func Skip(r *notice.Report, id Text, entry []byte) {
	if id == "" {
		r.Partial = true
	} else {
		r.Unsure = append(r.Unsure, notice.ID(id))
	}
	r.Warnings = append(r.Warnings, fmt.Sprintf("ignoring a scheduled event that is not understood: %s", text.Clip(string(entry), 200)))
}

// Optional reads the reply for a key that exists only while there is a notice.
func Optional(body []byte, err error, parse func([]byte) notice.Report) notice.Report {
	switch {
	case HasStatus(err, http.StatusNotFound):
		return notice.Report{}
	case err != nil:
		return notice.Report{Err: err}
	default:
		return parse(body)
	}
}

// validName tells a name from an error page.
var validName = regexp.MustCompile(`^[^\s<>{}"]+$`)

// Name reads a reply that is nothing but a name.
func Name(body []byte, err error) (string, error) {
	name := strings.TrimSpace(string(body))
	if err == nil && !validName.MatchString(name) {
		err = Unexpected(body)
	}
	return name, err
}

// timeLike matches a whole date and time in any common notation.
var timeLike = regexp.MustCompile(`^\d{4}\D\d\d?\D\d\d?\D\d\d?:\d\d:\d\d[\w .:+-]*$`)

// TerminationTime reads a reply that is nothing but the time at which a spot
// machine goes. One that looks like a time but does not parse is a notice with
// the usual window. Anything else, such as an error page, is no evidence.
func TerminationTime(body []byte, usual time.Duration, zone *time.Location) notice.Report {
	s := strings.Trim(string(body), " \t\r\n\"")
	deadline := Time(s, zone, time.RFC3339, time.DateTime)
	if deadline.IsZero() && !timeLike.MatchString(s) {
		return notice.Report{Err: Unexpected(body)}
	}
	return notice.Report{Notices: []notice.Notice{{ID: "spot", Kind: notice.Spot, Deadline: deadline, Window: usual}}}
}
