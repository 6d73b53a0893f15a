package settings

import (
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/model"
)

type options struct {
	margin  time.Duration
	dry     bool
	sources []string
	taint   model.Taint
}

func parse(args []string, environ ...string) (o options, warnings []string, err error) {
	o = options{margin: time.Second, taint: model.Taint{Key: "default"}}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Var(Duration(&o.margin, 0), "margin", "")
	Bool(flags, &o.dry, "dry-run", "")
	flags.Var(List(&o.sources, "aws", "logind"), "source", "")
	flags.Var(Taint(&o.taint), "taint", "")
	AllowEmpty(flags, "taint")
	if err = flags.Parse(args); err == nil {
		warnings, err = ApplyEnv(flags, environ)
	}
	return o, warnings, err
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	for _, margin := range []string{"30", "30s", "30S", `"30s"`, "'30'\r", " 0.5m \r\n"} {
		for _, yes := range []string{"TRUE", "yes", "On\r", `"1" `} {
			o, _, err := parse(nil, "LASTCALL_MARGIN="+margin, "LASTCALL_DRY_RUN="+yes, "LASTCALL_SOURCE=AWS, logind,", "LASTCALL_TAINT=")
			require.NoError(t, err)
			assert.Equal(t, options{30 * time.Second, true, []string{"aws", "logind"}, model.Taint{}}, o)
		}
	}
}

func TestAFlagBeatsItsVariableAndEmptyIsTheDefault(t *testing.T) {
	o, _, err := parse([]string{"--source=aws"}, "LASTCALL_SOURCE=logind", "LASTCALL_MARGIN=")
	require.NoError(t, err)
	assert.Equal(t, options{margin: time.Second, sources: []string{"aws"}, taint: model.Taint{Key: "default"}}, o)
}

func TestErrorsNameTheVariable(t *testing.T) {
	for name, value := range map[string]string{
		"LASTCALL_MARGIN": "30 # seconds", "LASTCALL_DRY_RUN": "maybe", "LASTCALL_SOURCE": "amazon", "LASTCALL_TAINT": "a b",
	} {
		_, _, err := parse(nil, name+"="+value)
		require.ErrorContains(t, err, name)
		require.ErrorContains(t, err, "use ")
	}
}

func TestUnknownVariables(t *testing.T) {
	_, warnings, err := parse(nil, "LASTCALL_MARGN=3", "OTHER=1", "LASTCALL_SERVICE_HOST=10.0.0.1", "LASTCALL_SERVICE_PORT_HTTP=80",
		"LASTCALL_PORT=tcp://10.0.0.1:80", "LASTCALL_METRICS_PORT_9740_TCP_ADDR=10.0.0.1")
	require.NoError(t, err)
	assert.Equal(t, []string{"unknown variable LASTCALL_MARGN is ignored; did you mean LASTCALL_MARGIN?"}, warnings)
}
