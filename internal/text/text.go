// Package text reads values as people type them, and makes text from outside
// safe to show.
package text

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// ParseBool accepts true/false, yes/no, on/off and 1/0 in any case.
func ParseBool(s string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, errors.New("use true or false")
}

// ParseURL accepts an HTTP or HTTPS URL with a host. Its error does not repeat
// the value, which may hold a secret.
func ParseURL(s string) (*url.URL, error) {
	address, err := url.Parse(s)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("must start with https:// or http:// and name a host")
	}
	return address, nil
}

// WithoutURL returns the cause of a failed HTTP request. Its URL may hold a secret, or be noise.
func WithoutURL(err error) error {
	wrapped, isWrapped := errors.AsType[*url.Error](err)
	if isWrapped {
		return wrapped.Err
	}
	return err
}

// ParseDuration accepts Go's durations, a bare number of seconds, and whole
// days such as "7d". It refuses negative values.
func ParseDuration(s string) (time.Duration, error) {
	s = strings.ToLower(strings.TrimSpace(s))
	if days, ok := strings.CutSuffix(s, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return time.Duration(n) * 24 * time.Hour, nil
		}
	}
	if _, err := strconv.ParseFloat(s, 64); err == nil {
		s += "s"
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return 0, errors.New("use a duration such as 30s, 5m, 1h30m or 7d")
	}
	return d, nil
}

// Duration formats d for people: tenths below ten seconds, then whole
// seconds, without trailing zero units.
func Duration(d time.Duration) string {
	if d.Abs() < 10*time.Second {
		return strconv.FormatFloat(d.Round(100*time.Millisecond).Seconds(), 'f', -1, 64) + "s"
	}
	if d >= 48*time.Hour {
		return fmt.Sprintf("%dd", d.Round(24*time.Hour)/(24*time.Hour))
	}
	s := d.Round(time.Second).String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}

// Count returns "1 pod" or "3 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Clip cuts s to at most n characters, marking the cut.
func Clip(s string, n int) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:max(n-1, 0)]) + "…"
	}
	return s
}

// Plain replaces line breaks, escape codes and other unprintable characters
// with spaces, so that s cannot forge a line or drive a terminal.
func Plain(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, s)
}
