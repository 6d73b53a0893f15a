package detect

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestCloud(t *testing.T) {
	for _, c := range []struct {
		providerID, dmi string
		want            Platform
	}{
		{"aws:///eu-west-1a/i-0abc", "product_name=Google", AWS},
		{"gce://project/zone/name", "", GCP},
		{"azure:///subscriptions/x", "", Azure},
		{"cn-hangzhou.i-bp1abc", "", Alibaba},
		{"qcloud:///1/ins-abc", "", Tencent},
		{"kind://docker/x", "sys_vendor=Amazon EC2", AWS},
		{"", "product_version=4.11.amazon", AWS},
		{"", "product_name=Google Compute Engine", GCP},
		{"", "chassis_asset_tag=7783-7084-3265-9085-8269-3286-77", Azure},
		{"", "product_name=Alibaba Cloud ECS", Alibaba},
		{"", "sys_vendor=Tencent Cloud", Tencent},
		{"", "sys_vendor=Microsoft Corporation", ""},
		{"ocid1.instance.oc1.x", "", ""},
	} {
		file, content, _ := strings.Cut(c.dmi, "=")
		assert.Equal(t, c.want, Cloud(c.providerID, fstest.MapFS{file: {Data: []byte(content + "\n")}}), c)
	}
}
