// Command traffic is both ends of the traffic test: the server that its pods
// run, and the client that counts failed requests.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	startTime = 5 * time.Second
	workTime  = 20 * time.Millisecond
	// interval makes 50 requests a second to each target.
	interval = 20 * time.Millisecond
	// A slower request has failed.
	timeout = 2 * time.Second
	// Source ports lie above those of the node's own servers, and below those that
	// the kernel hands out.
	firstPort, lastPort = 11000, 32000
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "serve":
		err = serve()
	case len(args) > 2 && args[0] == "load":
		err = load(args[1], args[2:])
	default:
		err = errors.New("usage: traffic serve | traffic load DURATION ADDRESS [ADDRESS...]")
	}
	if err != nil {
		log.Fatal(err)
	}
}

// serve is an ordinary server: at SIGTERM it takes no new connection, and
// finishes the requests that it has.
func serve() error {
	told, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: ":8080", Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(workTime) })}
	failed := make(chan error, 1)
	time.AfterFunc(startTime, func() { failed <- server.ListenAndServe() })
	select {
	case err := <-failed:
		return err
	case <-told.Done():
		return server.Shutdown(context.Background())
	}
}

// load sends on a fixed schedule, whatever becomes of earlier requests, and
// prints a line of JSON for each that fails.
func load(duration string, addresses []string) error {
	lasts, err := time.ParseDuration(duration)
	rounds, ports := int(lasts/interval), lastPort-firstPort
	if ports -= ports % len(addresses); err != nil || rounds > ports {
		return fmt.Errorf("%q is not a duration that the source ports last for", duration)
	}
	var requests sync.WaitGroup
	var printing sync.Mutex
	began := time.Now()
	for round := range rounds {
		time.Sleep(time.Until(began.Add(time.Duration(round) * interval)))
		for i, address := range addresses {
			n := round*len(addresses) + i
			sent, from := time.Now(), firstPort+(n+n/ports)%ports // Each lap moves a port on to another address.
			requests.Go(func() {
				if err := post(from, address); err != nil {
					printing.Lock()
					defer printing.Unlock()
					_ = json.NewEncoder(os.Stdout).Encode(map[string]string{"address": address, "at": sent.Format(time.RFC3339Nano), "error": err.Error()})
				}
			})
		}
	}
	requests.Wait()
	return nil
}

// post makes a request that is never repeated, on a connection of its own. No port
// is used twice for one address, as it could meet an old entry of the connection tracker.
func post(port int, address string) error {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: port}}
	client := http.Client{Timeout: timeout, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
	reply, err := client.Post("http://"+address, "text/plain", strings.NewReader("order"))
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
