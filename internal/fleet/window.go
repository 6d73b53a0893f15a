package fleet

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.
)

const minutesPerDay = 24 * 60

var (
	windowPattern = regexp.MustCompile(`^(?:([A-Za-z][A-Za-z, -]*?)\s+)?(\d\d?):(\d\d)\s*-\s*(\d\d?):(\d\d)(?:\s+(\S+))?$`)
	errWindowForm = errors.New("it is not of the form [DAYS] HH:MM-HH:MM [ZONE]")
)

// window is a part of each week, by the clock on the wall of its zone.
type window struct {
	text string
	// days are those on which it opens. It may close on the next.
	days [7]bool
	// opens and closes are in minutes after midnight.
	opens, closes int
	zone          *time.Location
}

func (w window) open(t time.Time) bool {
	t = t.In(w.zone)
	minute := t.Hour()*60 + t.Minute()
	today := w.days[t.Weekday()]
	yesterday := w.days[(t.Weekday()+6)%7]
	if w.opens < w.closes {
		return today && minute >= w.opens && minute < w.closes
	}
	return (today && minute >= w.opens) || (yesterday && minute < w.closes)
}

// Windows are the maintenance windows. It is a flag value.
type Windows []window

// Open reports whether a soft drain may start at t. With no window it always may.
func (ws *Windows) Open(t time.Time) bool {
	return len(*ws) == 0 || slices.ContainsFunc(*ws, func(w window) bool { return w.open(t) })
}

// Set adds windows that semicolons or line ends separate.
func (ws *Windows) Set(list string) error {
	for _, text := range splitList(list) {
		w, err := parseWindow(text)
		if err != nil {
			return fmt.Errorf(`%w; write a window such as "Sat,Sun 01:00-05:00 Europe/Berlin"`, err)
		}
		*ws = append(*ws, w)
	}
	return nil
}

func (ws *Windows) String() string {
	var texts []string
	for _, w := range *ws {
		texts = append(texts, w.text)
	}
	return strings.Join(texts, "; ")
}

// Type names the value in help text.
func (*Windows) Type() string { return "window" }

func parseWindow(text string) (w window, err error) {
	match := windowPattern.FindStringSubmatch(text)
	if match == nil {
		return w, errWindowForm
	}
	w.text = text
	w.days, err = parseDays(match[1])
	if err != nil {
		return w, err
	}
	w.opens, err = parseClock(match[2], match[3], minutesPerDay-1)
	if err != nil {
		return w, err
	}
	w.closes, err = parseClock(match[4], match[5], minutesPerDay)
	if err != nil {
		return w, err
	}
	if w.opens == w.closes {
		return w, errors.New("it closes when it opens; a whole day is 00:00-24:00")
	}
	w.zone, err = time.LoadLocation(match[6])
	if err != nil { // No name is UTC.
		return w, fmt.Errorf("the time zone %q is unknown", match[6])
	}
	return w, nil
}

func parseClock(hours, minutes string, latest int) (int, error) {
	h, _ := strconv.Atoi(hours) // The pattern admits only digits.
	m, _ := strconv.Atoi(minutes)
	if m >= 60 || h*60+m > latest {
		return 0, fmt.Errorf("%s:%s is no time of day", hours, minutes)
	}
	return h*60 + m, nil
}

// parseDays reads days and ranges of days. None means all.
func parseDays(list string) (days [7]bool, err error) {
	if list == "" {
		list = "Sun-Sat"
	}
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, err := parseDay(from)
		if err != nil {
			return days, err
		}
		last, err := parseDay(to)
		if err != nil {
			return days, err
		}
		for days[first] = true; first != last; days[first] = true {
			first = (first + 1) % 7
		}
	}
	return days, nil
}

func parseDay(name string) (time.Weekday, error) {
	name = strings.TrimSpace(name)
	for day := time.Sunday; day <= time.Saturday; day++ {
		if len(name) >= 2 && strings.HasPrefix(strings.ToLower(day.String()), strings.ToLower(name)) {
			return day, nil
		}
	}
	return 0, fmt.Errorf("%q is no day of the week", name)
}
