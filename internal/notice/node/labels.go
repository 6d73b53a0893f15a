package node

import (
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// Label is a label through which a platform or a person asks for a drain.
type Label struct {
	// An empty Value stands for any but a no.
	Key, Value string
	// Window is zero for a soft drain.
	Window time.Duration
}

func (l Label) selector() string { return strings.TrimSuffix(l.Key+"="+l.Value, "=") }

func (l Label) on(node model.Node) bool {
	value, present := node.Labels[l.Key]
	if l.Value != "" {
		return value == l.Value
	}
	yes, notBool := text.ParseBool(value)
	return present && (yes || notBool != nil)
}

// Labels is the value of --drain-on-label.
type Labels []Label

// Set adds a list of KEY[=VALUE][:WINDOW].
func (labels *Labels) Set(list string) error {
	for item := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		var l Label
		var err error
		pair, window, hard := strings.Cut(item, ":")
		l.Key, l.Value, _ = strings.Cut(pair, "=")
		if hard {
			l.Window, err = text.ParseDuration(window)
		}
		if err != nil || (hard && l.Window < time.Second) || len(content.IsLabelKey(l.Key)) > 0 || len(content.IsLabelValue(l.Value)) > 0 {
			return errors.New("use KEY[=VALUE][:WINDOW] with a window of 1s or more, such as example.com/going=true:2m")
		}
		*labels = append(*labels, l)
	}
	return nil
}

func (labels *Labels) String() string {
	items := make([]string, len(*labels))
	for i, l := range *labels {
		items[i] = l.selector()
		if l.Window > 0 {
			items[i] += ":" + text.Duration(l.Window)
		}
	}
	return strings.Join(items, ",")
}

// Type names the value in help text.
func (*Labels) Type() string { return "KEY[=VALUE][:WINDOW]" }
