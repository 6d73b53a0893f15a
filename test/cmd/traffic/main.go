// Command traffic is both ends of the traffic test: the server that its pods
// run, and the client that counts failed requests.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func main() {
	runtime.GOMAXPROCS(1) // Dozens of these share a machine, whose cores idle threads would spin on.
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "serve":
		err = serve(args[1], args[2])
	case len(args) == 3 && args[0] == "load":
		err = load(args[1], args[2])
	default:
		err = errors.New("usage: traffic serve START WORK | traffic load DURATION STREAMS")
	}
	if err != nil {
		log.Fatal(err)
	}
}

// serve is an ordinary server: at SIGTERM it takes no new connection, and
// finishes the requests that it has. A probe's GET takes no time.
func serve(start, work string) error {
	startTime, badStart := time.ParseDuration(start)
	workTime, badWork := time.ParseDuration(work)
	if err := errors.Join(badStart, badWork); err != nil {
		return err
	}
	told, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: ":8080", Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			time.Sleep(workTime)
		}
	})}
	failed := make(chan error, 1)
	time.AfterFunc(startTime, func() { failed <- server.ListenAndServe() })
	select {
	case err := <-failed:
		return err
	case <-told.Done():
		return server.Shutdown(context.Background())
	}
}
