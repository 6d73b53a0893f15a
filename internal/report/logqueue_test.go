package report

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABlockedLogDropsWholeLinesAndCountsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		const lines, width = 3000, 1024
		dropped := 0
		queue := NewLogQueue(writer, func() { dropped++ })
		for i := range lines {
			fmt.Fprintf(queue, "%*d\n", width-1, i)
			synctest.Wait()
		}
		// The first line is being written, and takes no room.
		kept := 1 + logQueueSize/width
		assert.Equal(t, lines-kept, dropped)

		go func() {
			queue.Flush(t.Context())
			fmt.Fprintln(queue, "later")
			queue.Flush(t.Context())
			_ = writer.Close()
		}()
		all, err := io.ReadAll(reader)
		require.NoError(t, err)
		got := strings.Fields(string(all))
		require.Len(t, got, kept+1)
		assert.Equal(t, []string{fmt.Sprint(kept - 1), "later"}, got[kept-1:])
	})
}
