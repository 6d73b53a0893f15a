package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/internal/cli/check"
	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/test/cloud"
)

func TestDetection(t *testing.T) {
	for _, c := range []struct {
		providerID, dmi string
		want            notice.PlatformName
	}{
		{"aws:///eu-west-1a/i-0abc", "product_name=Google", "aws"},
		{"gce://project/zone/name", "", "gcp"},
		{"azure:///subscriptions/x", "", "azure"},
		{"cn-hangzhou.i-bp1abc", "", "alibaba"},
		{"qcloud:///1/ins-abc", "", "tencent"},
		{"kind://docker/x", "sys_vendor=Amazon EC2", "aws"},
		{"", "product_version=4.11.amazon", "aws"},
		{"", "product_name=Google Compute Engine", "gcp"},
		{"", "chassis_asset_tag=7783-7084-3265-9085-8269-3286-77", "azure"},
		{"", "product_name=Alibaba Cloud ECS", "alibaba"},
		{"", "sys_vendor=Tencent Cloud", "tencent"},
		{"", "sys_vendor=Microsoft Corporation", ""},
		{"ocid1.instance.oc1.x", "", ""},
	} {
		file, content, _ := strings.Cut(c.dmi, "=")
		found, _ := notice.Detect(platforms(), c.providerID, notice.DMI{Files: fstest.MapFS{file: {Data: []byte(content + "\n")}}})
		assert.Equal(t, c.want, found.Name, c)
	}
}

func TestANodeIsHeldAgainstTheMetadata(t *testing.T) {
	server := cloud.New()
	defer server.Close()
	const group = "azure:///subscriptions/x/resourceGroups/y/providers/Microsoft.Compute"
	for providerID, another := range map[string]bool{
		"aws:///eu-west-1a/" + cloud.Instance: false, "aws:///eu-west-1a/i-0abc": true, "aws:///eu-west-1a/fargate-ip-10-0-0-1": false,
		"gce://project/zone/" + cloud.Machine: false, "gce://project/zone/other": true,
		group + "/virtualMachineScaleSets/POOL-vmss/virtualMachines/1": false, group + "/virtualMachineScaleSets/pool-vmss/virtualMachines/2": true,
		group + "/virtualMachines/" + cloud.Machine: false, group + "/virtualMachines/other": true,
		"kind://docker/x": false, "": false,
	} {
		o := sourceOptions{platforms: platforms(), chosen: []notice.PlatformName{"aws", "gcp", "azure"}, metadataURL: server.URL}
		if err := o.checkMachine(t.Context(), model.Node{ProviderID: providerID}); another {
			assert.ErrorIs(t, err, check.ErrOtherMachine, providerID)
		} else {
			assert.NoError(t, err, providerID)
		}
	}

	// These two keep their instance's name under the key that AWS does.
	bare := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/latest/meta-data/instance-id" {
			_, _ = io.WriteString(w, "i-bp1abc")
		}
	}))
	defer bare.Close()
	o := sourceOptions{platforms: platforms(), chosen: []notice.PlatformName{"alibaba", "tencent"}, metadataURL: bare.URL}
	assert.NoError(t, o.checkMachine(t.Context(), model.Node{ProviderID: "cn-hangzhou.i-bp1abc"}))
	for _, providerID := range []string{"alicloud://cn-hangzhou.i-other", "qcloud:///1/ins-abc"} {
		assert.ErrorIs(t, o.checkMachine(t.Context(), model.Node{ProviderID: providerID}), check.ErrOtherMachine, providerID)
	}
}

// These are compared as values, and never dialled.
func TestDefaultAddresses(t *testing.T) {
	addresses := func(args ...string) map[notice.PlatformName]string {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		var o sourceOptions
		o.addFlags(flags)
		require.NoError(t, flags.Parse(args))
		all := map[notice.PlatformName]string{}
		for _, p := range o.platforms {
			if p.Cloud() {
				all[p.Name] = p.URL()
			}
		}
		return all
	}
	assert.Equal(t, map[notice.PlatformName]string{
		"aws": "http://169.254.169.254", "gcp": "http://169.254.169.254", "azure": "http://169.254.169.254",
		"alibaba": "http://100.100.100.200", "tencent": "http://metadata.tencentyun.com",
	}, addresses())
	assert.Equal(t, "http://[fd00:ec2::254]", addresses("--aws-ipv6")["aws"])
}
