package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryFlagIsDocumentedAndEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range newRoot("lastcall", "test").Commands() {
		assert.NotEmpty(t, cmd.Example, cmd.Name())
		page := "commands.md"
		switch cmd.Name() {
		case "run", "doctor":
			page = "flags.md"
		case "gate":
			page = "gate.md"
		}
		content, err := os.ReadFile("../../docs/" + page)
		require.NoError(t, err)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "output" && !f.Hidden {
				assert.Regexp(t, "--"+f.Name+"[`= ]", string(content), "%s of %s is not in %s", f.Name, cmd.Name(), page)
			}
		})
	}
}

func TestTheChartKnowsEveryFlagOfTheAgent(t *testing.T) {
	var names []string
	newRun().Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	listed, err := os.ReadFile("../../deploy/helm/flags.txt")
	require.NoError(t, err)
	assert.ElementsMatch(t, names, strings.Fields(string(listed)))
}
