package logind

import (
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/notice"
	"github.com/lastcall-agent/lastcall/internal/settings"
)

// Name is the platform's.
const Name notice.PlatformName = "logind"

// Platform declares systemd's shutdowns, through logind or past it.
func Platform() notice.Platform {
	window := 90 * time.Second
	return notice.Platform{
		Name: Name,
		AddFlags: func(flags *pflag.FlagSet) {
			flags.Var(settings.Duration(&window, time.Second), "shutdown-window", "time to drain in when a shutdown bypasses logind")
		},
		Sources: func(notice.Options) []notice.Source {
			s := &inhibitor{address: Address()}
			return []notice.Source{{Name: "logind", Watch: s.watch, HandBack: s.handBack, Advise: advise}, newFallback(s.address, window)}
		},
		// The bus drops the other users that a container may run as.
		Present: func() bool { return os.Geteuid() == 0 && present(Address()) },
	}
}

func advise(limit time.Duration, pod model.Ref, needs time.Duration) string {
	return LimitAdvice(limit, pod, needs).String()
}
