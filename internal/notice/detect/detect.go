// Package detect tells which cloud a machine is in, without using the network.
package detect

import (
	"io/fs"
	"regexp"
	"strings"
)

// DMIDir is where Linux shows the firmware's description of the machine.
const DMIDir = "/sys/class/dmi/id"

// Platform is a value of --source.
type Platform string

// The platforms.
const (
	AWS     Platform = "aws"
	GCP     Platform = "gcp"
	Azure   Platform = "azure"
	Alibaba Platform = "alibaba"
	Tencent Platform = "tencent"
	Logind  Platform = "logind"
)

// alibabaID matches "<region>.i-<id>", which has no scheme.
var alibabaID = regexp.MustCompile(`^[a-z0-9-]+\.i-[a-z0-9]+$`)

// Cloud returns the cloud that a Node's providerID names, or else the one that
// the DMI files do, or else nothing.
func Cloud(providerID string, dmi fs.FS) Platform {
	switch scheme, _, _ := strings.Cut(providerID, "://"); {
	case scheme == "aws":
		return AWS
	case scheme == "gce":
		return GCP
	case scheme == "azure":
		return Azure
	case scheme == "alicloud", alibabaID.MatchString(providerID):
		return Alibaba
	case scheme == "qcloud":
		return Tencent
	}

	read := func(name string) string {
		content, _ := fs.ReadFile(dmi, name) // A missing file is no evidence.
		return strings.TrimSpace(string(content))
	}
	switch vendor, product := read("sys_vendor"), read("product_name"); {
	case vendor == "Amazon EC2", strings.Contains(read("product_version"), "amazon"):
		return AWS
	case product == "Google Compute Engine", product == "Google":
		return GCP
	// The vendor would match plain Hyper-V too.
	case read("chassis_asset_tag") == "7783-7084-3265-9085-8269-3286-77":
		return Azure
	case product == "Alibaba Cloud ECS":
		return Alibaba
	case vendor == "Tencent Cloud":
		return Tencent
	default:
		return ""
	}
}
