package logind

import (
	"fmt"
	"time"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// DropIn is the file that sets logind's limit. Drop-ins apply in name order
// across directories, so "zz-" has the last word.
const DropIn = "/etc/systemd/logind.conf.d/zz-lastcall.conf"

// KubeletAdvice is given when the kubelet holds a delay lock too.
func KubeletAdvice() notice.Advice {
	return notice.Advice{
		Problem: "the kubelet's own graceful shutdown is on, and will kill pods without regard to their budgets while we drain",
		Fix: "remove all of shutdownGracePeriod, shutdownGracePeriodCriticalPods and shutdownGracePeriodByPodPriority from the kubelet's " +
			"configuration, usually /var/lib/kubelet/config.yaml; with only the first gone, the kubelet does not start",
	}
}

// LimitAdvice says how to raise logind's limit for a pod that needs more.
func LimitAdvice(limit time.Duration, pod model.Ref, needs time.Duration) notice.Advice {
	return notice.Advice{
		Problem: fmt.Sprintf("logind holds a shutdown for %s, but pod %s needs %s", text.Duration(limit), pod, text.Duration(needs)),
		Fix: fmt.Sprintf("set InhibitDelayMaxSec=%d under [Login] in %s, then run: systemctl kill -s HUP --kill-who=main systemd-logind",
			(needs+time.Second-1)/time.Second, DropIn),
	}
}
