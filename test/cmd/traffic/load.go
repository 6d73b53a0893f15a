package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lastcall-agent/lastcall/test/traffic"
)

// Source ports lie above those of the node's own servers, and below those that
// the kernel hands out.
const firstPort, lastPort = 11000, 32000

// load sends on a fixed schedule, whatever becomes of earlier requests, and
// prints a line of JSON for each that fails.
func load(duration, encoded string) error {
	var streams []traffic.Stream
	lasts, err := time.ParseDuration(duration)
	if err = errors.Join(err, json.Unmarshal([]byte(encoded), &streams)); err != nil {
		return err
	}
	var requests sync.WaitGroup
	var printing sync.Mutex
	began := time.Now()
	for _, stream := range streams {
		count := int(lasts / stream.Interval)
		if count > lastPort-firstPort {
			return fmt.Errorf("the source ports of %s do not last for %s", stream.Name, lasts)
		}
		client := clientFor(stream)
		request := func() {
			failure := traffic.Failure{Stream: stream.Name, At: time.Now()}
			trace := &httptrace.ClientTrace{GotConn: func(conn httptrace.GotConnInfo) { failure.Kept = conn.Reused }}
			if err := post(httptrace.WithClientTrace(context.Background(), trace), client, stream); err != nil {
				failure.Error = err.Error()
				printing.Lock()
				defer printing.Unlock()
				_ = json.NewEncoder(os.Stdout).Encode(failure)
			}
		}
		requests.Go(func() {
			for i := range count {
				time.Sleep(time.Until(began.Add(time.Duration(i) * stream.Interval)))
				requests.Go(request)
			}
		})
	}
	requests.Wait()
	return nil
}

// clientFor uses no port twice for new connections to one address, as it could
// meet an old entry of the connection tracker.
func clientFor(stream traffic.Stream) *http.Client {
	if stream.KeepAlive {
		return &http.Client{Timeout: stream.Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	}
	var used atomic.Int32
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: firstPort + int(used.Add(1))}, Control: sharePort}
		return dialer.DialContext(ctx, network, address)
	}
	return &http.Client{Timeout: stream.Timeout, Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// sharePort lets the other streams have the same source port.
func sharePort(_, _ string, conn syscall.RawConn) error {
	var refused error
	err := conn.Control(func(fd uintptr) {
		refused = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	})
	return errors.Join(err, refused)
}

// post makes a request that is not repeated once it has been sent.
func post(ctx context.Context, client *http.Client, stream traffic.Stream) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+stream.Address, strings.NewReader("order"))
	if err != nil {
		return err
	}
	request.Host = stream.Host
	reply, err := client.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return errors.New(reply.Status)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}
