package cli

import (
	"os"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/notice/detect"
)

func TestEveryFlagIsDocumentedAndEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range newRoot("lastcall", "test").Commands() {
		assert.NotEmpty(t, cmd.Example, cmd.Name())
		page := "commands.md"
		if cmd.Name() == "run" || cmd.Name() == "doctor" {
			page = "flags.md"
		}
		content, err := os.ReadFile("../../docs/" + page)
		require.NoError(t, err)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "output" {
				assert.Regexp(t, "--"+f.Name+"[`= ]", string(content), "%s of %s is not in %s", f.Name, cmd.Name(), page)
			}
		})
	}
}

// These are compared as values, and never dialled.
func TestDefaultAddresses(t *testing.T) {
	var o sourceOptions
	for platform, want := range map[detect.Platform]string{
		detect.AWS: "http://169.254.169.254", detect.GCP: "http://169.254.169.254", detect.Azure: "http://169.254.169.254",
		detect.Alibaba: "http://100.100.100.200", detect.Tencent: "http://metadata.tencentyun.com",
	} {
		assert.Equal(t, want, o.url(platform))
	}
	o.awsIPv6 = true
	assert.Equal(t, "http://[fd00:ec2::254]", o.url(detect.AWS))
}
