package config

import (
	"errors"
	"strings"
	"time"

	"github.com/hookmend/hookmend/internal/base/typed"
	"github.com/hookmend/hookmend/internal/base/usage"
)

// ParseGrants reads what a token may see: repositories as for ParseRepositories, and OWNER/* for all of one account's.
func ParseGrants(values []string) ([]string, error) {
	var grants []string
	for _, value := range values {
		_, parts, _ := splitHost(value)
		if len(parts) == 2 && parts[1] == "*" && nameShape.MatchString(parts[0]) {
			grants = append(grants, parts[0]+"/*")
			continue
		}
		if strings.Contains(value, "*") {
			return nil, usage.Errorf("--repo: the only pattern is 'OWNER/*'; for everything, use --owner")
		}
		repositories, err := ParseRepositories([]string{value})
		if err != nil {
			return nil, err
		}
		grants = append(grants, repositories...)
	}
	return grants, nil
}

// ParseExpiry reads a length of time from now, or a date that has yet to come.
func ParseExpiry(value string, now time.Time) (time.Time, error) {
	at, err := typed.Time(value, now)
	if length, lengthErr := typed.Duration(strings.TrimSpace(value)); lengthErr == nil {
		at = now.Add(length)
	}
	if err == nil && !at.After(now) {
		err = errors.New("that is not in the future; write a length of time, such as 90d, or a later date")
	}
	if err != nil {
		return at, usage.Errorf("--expires: %w", err)
	}
	return at, nil
}
