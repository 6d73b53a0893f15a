package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/text"
)

// value is a flag whose text is checked as it is set, so that an error can
// name the flag or the variable.
type value[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v value[T]) Type() string   { return v.kind }
func (v value[T]) String() string { return v.format(*v.target) }

func (v value[T]) Set(s string) error {
	parsed, err := v.parse(s)
	if err == nil {
		*v.target = parsed
	}
	return err
}

// Parsed is a value of a type of the caller's, which help calls kind.
func Parsed[T any](target *T, kind string, parse func(string) (T, error), format func(T) string) pflag.Value {
	return value[T]{target, kind, parse, format}
}

func plain[T ~string](s T) string { return string(s) }

// Bool adds a boolean flag that also takes yes/no and on/off.
func Bool(flags *pflag.FlagSet, target *bool, name, usage string) {
	flags.VarPF(value[bool]{target, "bool", text.ParseBool, strconv.FormatBool}, name, "", usage).NoOptDefVal = "true"
	if !*target {
		flags.Lookup(name).DefValue = ""
	}
}

// Duration is a duration of at least least, in which a bare number is seconds.
func Duration(target *time.Duration, least time.Duration) pflag.Value {
	parse := func(s string) (time.Duration, error) {
		d, err := text.ParseDuration(s)
		if err == nil && d < least {
			err = fmt.Errorf("use %s or more", text.Duration(least))
		}
		return d, err
	}
	format := func(d time.Duration) string {
		if d == 0 {
			return "0"
		}
		return text.Duration(d)
	}
	return value[time.Duration]{target, "duration", parse, format}
}

// Both is a value with two targets, whose defaults may differ. Help shows the first's.
func Both(first, second pflag.Value) pflag.Value { return both{first, second} }

type both struct {
	pflag.Value
	second pflag.Value
}

func (b both) Set(s string) error { return cmp.Or(b.Value.Set(s), b.second.Set(s)) }

// Int is an integer of at least least.
func Int(target *int, least int) pflag.Value {
	return value[int]{target, "int", func(s string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(s))
		if err != nil || n < least {
			return 0, fmt.Errorf("use a whole number, %d or more", least)
		}
		return n, nil
	}, strconv.Itoa}
}

func choose[T ~string](s string, choices []T) (T, error) {
	chosen := T(strings.ToLower(strings.TrimSpace(s)))
	if !slices.Contains(choices, chosen) {
		return "", fmt.Errorf("use one of %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", ", "))
	}
	return chosen, nil
}

// OneOf is one of a few words.
func OneOf[T ~string](target *T, choices ...T) pflag.Value {
	return value[T]{target, "string", func(s string) (T, error) { return choose(s, choices) }, plain[T]}
}

// List is a list that commas or spaces separate and that repeated flags add
// to. If there are choices, each item must be one.
func List[T ~string](target *[]T, choices ...T) pflag.Value {
	parse := func(s string) (list []T, err error) {
		list = slices.Clone(*target)
		for word := range strings.FieldsSeq(strings.ReplaceAll(s, ",", " ")) {
			item := T(word)
			if len(choices) > 0 {
				item, err = choose(word, choices)
				if err != nil {
					return nil, fmt.Errorf("%q is unknown: %w", word, err)
				}
			}
			if !slices.Contains(list, item) {
				list = append(list, item)
			}
		}
		return list, nil
	}
	return value[[]T]{target, "list", parse, func(list []T) string { return strings.Trim(fmt.Sprint(list), "[]") }}
}

// BaseURL is a scheme and a host.
func BaseURL(target *string) pflag.Value {
	return value[string]{target, "url", func(s string) (string, error) {
		u, err := text.ParseURL(strings.TrimRight(s, "/"))
		if err != nil || u.Path != "" || u.RawQuery != "" {
			return "", errors.New("use a scheme and a host with no path, such as http://127.0.0.1:1338")
		}
		return u.String(), nil
	}, plain[string]}
}

// Address is a host and port to listen on, or nothing.
func Address(target *string) pflag.Value {
	return value[string]{target, "host:port", func(s string) (string, error) {
		if s == "" || strings.EqualFold(s, "none") {
			return "", nil
		}
		if _, port, err := net.SplitHostPort(s); err == nil {
			if _, err := strconv.ParseUint(port, 10, 16); err == nil {
				return s, nil
			}
		}
		return "", errors.New("use HOST:PORT such as 127.0.0.1:9740, or none")
	}, plain[string]}
}

// Taint is KEY[=VALUE][:EFFECT], or nothing.
func Taint(target *model.Taint) pflag.Value {
	return value[model.Taint]{target, "taint", parseTaint, func(t model.Taint) string { return t.Key + ":" + string(t.Effect) }}
}

func parseTaint(s string) (model.Taint, error) {
	if on, err := text.ParseBool(s); s == "" || strings.EqualFold(s, "none") || (err == nil && !on) {
		return model.Taint{}, nil
	} else if err == nil {
		return model.Taint{}, errors.New("the taint is on by default: use KEY[=VALUE][:EFFECT] to change it, or none")
	}
	pair, effect, hasEffect := strings.Cut(s, ":")
	taint := model.Taint{Effect: model.NoSchedule}
	taint.Key, taint.Value, _ = strings.Cut(pair, "=")
	if hasEffect {
		taint.Effect = model.TaintEffect(effect)
	}
	switch {
	case len(content.IsLabelKey(taint.Key)) > 0 || len(content.IsLabelValue(taint.Value)) > 0:
		return taint, errors.New("use KEY[=VALUE][:EFFECT] such as example.com/draining:NoSchedule, or none")
	case taint.Effect != model.NoSchedule && taint.Effect != model.PreferNoSchedule:
		return taint, errors.New("use the effect NoSchedule or PreferNoSchedule; NoExecute would evict past every budget")
	case taint.Key == "node.kubernetes.io/out-of-service":
		return taint, errors.New("use another key; this one detaches volumes that are still mounted")
	}
	return taint, nil
}
