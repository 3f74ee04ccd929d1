package config

import (
	"strings"
	"testing"
	"time"
)

func TestWindow(t *testing.T) {
	// 2026-01-03 and 2026-07-04 are Saturdays. Times are UTC.
	for _, c := range []struct{ text, open, closed string }{
		{"22:00-04:00", "01-03T22:00 01-04T03:59", "01-03T21:59 01-04T04:00"},
		{"Sat,Sun 01:00-05:00 Europe/Zurich", "01-03T00:00 01-04T03:59 07-03T23:00", "01-03T04:00 01-05T01:00 07-04T03:00"},
		{" sat , SUNDAY  1:00 – 5:00 europe/zurich", "01-03T00:00", "01-03T04:00"},
		{"Fri 22:00-04:00", "01-02T23:00 01-03T03:00", "01-02T03:00 01-03T23:00"},
		{"Fri - Mon 00:00-24:00 utc", "01-02T00:00 01-04T12:00 01-05T23:59", "01-01T23:59 01-06T00:00"},
		{"20:00-00:00", "01-03T23:59", "01-03T00:00"},
	} {
		window, err := parseWindow(c.text)
		if err != nil {
			t.Fatalf("%q: %v", c.text, err)
		}
		for stamp := range strings.FieldsSeq(c.open + " " + c.closed) {
			at, _ := time.Parse("2006-01-02T15:04", "2026-"+stamp)
			if want := strings.Contains(c.open, stamp); window.Open(at) != want {
				t.Errorf("%q at %s: open is %t", c.text, stamp, !want)
			}
		}
	}
	if !(Window{}).Open(time.Time{}) {
		t.Error("the zero window is closed")
	}
}

func TestBadWindows(t *testing.T) {
	for text, fix := range map[string]string{
		"nights": "HH:MM", "10pm-4am": "HH:MM", "25:00-04:00": "23:59", "01:60-04:00": "23:59", "24:00-04:00": "23:59",
		"04:00-04:00": "same time", "Mo 01:00-02:00": "not a day", "Mon- 01:00-02:00": "not a day",
		"01:00-02:00 Mars/Olympus": "not a time zone", "01:00-02:00 Local": "not a time zone", "01:00-02:00 ../x": "not a time zone",
	} {
		if _, err := parseWindow(text); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%q gave %v; want %q", text, err, fix)
		}
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("Sat,Sun 01:00-05:00 Europe/Zurich")
	f.Add("Fri-Mon 23:59-00:00")
	f.Fuzz(func(t *testing.T, text string) {
		window, err := parseWindow(text)
		if err != nil {
			return
		}
		start := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
		for minute := range 14 * minutesPerDay {
			if window.Open(start.Add(time.Duration(minute) * time.Minute)) {
				return
			}
		}
		t.Errorf("%q never opens", text)
	})
}
