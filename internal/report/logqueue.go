package report

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// logQueueSize holds all that a drain of a thousand pods has to say.
const logQueueSize = 1 << 20

// LogQueue is a writer of lines that never blocks. A pipe that nobody reads
// would otherwise stop whoever has something to log.
type LogQueue struct {
	out io.Writer
	// dropped hears of each line that finds the queue full.
	dropped func()

	mu     sync.Mutex
	queued []byte
	// emptied is closed when all has been written; nil if it has.
	emptied chan struct{}
}

// NewLogQueue returns a queue in front of out.
func NewLogQueue(out io.Writer, dropped func()) *LogQueue {
	return &LogQueue{out: out, dropped: dropped}
}

// Write takes one line, whole or not at all.
func (q *LogQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued)+len(line) > logQueueSize {
		q.dropped()
		return len(line), nil
	}
	q.queued = append(q.queued, line...)
	if q.emptied == nil {
		q.emptied = make(chan struct{})
		go q.work()
	}
	return len(line), nil
}

func (q *LogQueue) work() {
	for lines := q.take(); lines != nil; lines = q.take() {
		if n, err := q.out.Write(lines); err != nil {
			for range bytes.Lines(lines[n:]) {
				q.dropped()
			}
		}
	}
}

func (q *LogQueue) take() (lines []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines = q.queued
	q.queued = nil
	if lines == nil {
		close(q.emptied)
		q.emptied = nil
	}
	return lines
}

// Flush waits until the queue is empty or ctx ends.
func (q *LogQueue) Flush(ctx context.Context) {
	q.mu.Lock()
	emptied := q.emptied
	q.mu.Unlock()
	awaitEmptied(ctx, emptied)
}
