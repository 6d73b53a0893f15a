package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWindows(t *testing.T) {
	// 2030-03-04 is a Monday. Berlin's clocks go forward on March 31, and back on October 27.
	for list, times := range map[string]map[string]bool{
		"":            {"03-04 12:00": true},
		"01:00-05:00": {"03-04 00:59": false, "03-04 01:00": true, "03-09 04:59": true, "03-04 05:00": false},
		"Sat,Sun 01:00-05:00 Europe/Berlin": {
			"03-09 00:00": true, "03-09 04:00": false, "03-08 02:00": false,
			"03-31 00:00": true, "03-31 02:59": true, "03-31 03:00": false,
			"10-26 23:00": true, "10-27 03:59": true, "10-27 04:00": false,
		},
		"fri 22:00-2:00":                       {"03-08 22:00": true, "03-09 01:59": true, "03-09 22:00": false, "03-08 01:00": false},
		"Saturday - Mon 00:00-24:00":           {"03-04 23:59": true, "03-05 00:00": false, "03-10 12:00": true},
		"mo, tu 1:00-2:00; Thurs 9:00 - 10:00": {"03-05 01:30": true, "03-07 09:30": true, "03-07 01:30": false},
	} {
		var windows Windows
		require.NoError(t, windows.Set(list))
		for at, want := range times {
			utc, err := time.Parse("2006-01-02 15:04", "2030-"+at)
			require.NoError(t, err)
			assert.Equal(t, want, windows.Open(utc), "%s at %s UTC", list, at)
		}
	}
}

func TestAMistypedWindowIsRefusedWithAnExample(t *testing.T) {
	for text, cause := range map[string]string{
		"Sat 1am-5am":                  "not of the form",
		"weekends":                     "not of the form",
		"Sat,Snu 01:00-05:00":          `"Snu" is no day`,
		"S 01:00-05:00":                `"S" is no day`,
		"Sat, 01:00-05:00":             `"" is no day`,
		"Sat 25:00-05:00":              "25:00 is no time",
		"Sat 01:00-05:60":              "05:60 is no time",
		"Sat 01:00-01:00":              "00:00-24:00",
		"Sat 01:00-05:00 Europe/Berln": `"Europe/Berln" is unknown`,
	} {
		err := new(Windows).Set(text)
		require.ErrorContains(t, err, cause, text)
		assert.ErrorContains(t, err, "Sat,Sun 01:00-05:00 Europe/Berlin", text)
	}
}
