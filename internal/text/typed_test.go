package text_test

import (
	"testing"
	"time"

	"github.com/hookmend/hookmend/internal/testkit/want"
	"github.com/hookmend/hookmend/internal/text"
)

func TestTime(t *testing.T) {
	now := time.Date(2026, time.December, 25, 12, 0, 0, 0, time.FixedZone("", 3600))
	for value, wanted := range map[string]string{
		"90m": "12-25 09:30", "2d": "12-23 11:00", "1.5d": "12-23 23:00", "1d6h": "12-24 05:00", " 6H ago": "12-25 05:00",
		"2026-12-24": "12-23 23:00", "2026-12-24 09:30": "12-24 08:30", "2026-12-24T09:30:00.5+02:00": "12-24 07:30",
		"2026-12-24t09:30:00z": "12-24 09:30", "2026-12-24 09:30:00 UTC": "12-24 09:30",
	} {
		got, err := text.ParseTime(value, now)
		want.NoError(t, err)
		want.Equal(t, value, got.UTC().Format("01-02 15:04"), wanted)
	}
	for _, value := range []string{"", "6", "-6h", "6M", "12/24/2026", "2026-13-01", "2026-12-24 09:30 EST"} {
		_, err := text.ParseTime(value, now)
		want.Error(t, err, "write 90m")
	}
}
