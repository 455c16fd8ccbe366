package receipts

import (
	"encoding/hex"
	"slices"
	"strings"
)

// forms holds values to look for in a column.
type forms struct {
	text   []string
	binary [][]byte
}

// otherForms returns the ways in which applications store these GUIDs, other than GitHub's own.
func otherForms(guids []string, withBinary bool) forms {
	var all forms
	for _, guid := range guids {
		digits := strings.ReplaceAll(guid, "-", "") // as Django and SQLAlchemy store it
		b, err := hex.DecodeString(digits)
		if err != nil || len(b) != 16 {
			continue
		}
		for _, form := range []string{guid, digits, "{" + guid + "}"} {
			all.text = append(all.text, strings.ToUpper(form))
			if form != guid {
				all.text = append(all.text, form)
			}
		}
		if withBinary {
			timeFirst := slices.Concat(b[6:8], b[4:6], b[:4], b[8:])                           // MySQL's UUID_TO_BIN(guid, 1)
			dotNET := append([]byte{b[3], b[2], b[1], b[0], b[5], b[4], b[7], b[6]}, b[8:]...) // Guid.ToByteArray
			all.binary = append(all.binary, b, timeFirst, dotNET)
		}
	}
	return all
}

// matching returns those of the GUIDs that are among a column's values, in any form.
func matching(guids, values []string) []string {
	if len(values) == 0 {
		return nil
	}
	stored := map[string]bool{}
	for _, value := range values {
		stored[value] = true
		stored[strings.ToLower(strings.TrimSpace(value))] = true
	}
	var held []string
	for _, guid := range guids {
		if stored[strings.ToLower(guid)] || otherForms([]string{guid}, true).anyIn(stored) {
			held = append(held, guid)
		}
	}
	return held
}

func (f forms) anyIn(stored map[string]bool) bool {
	return slices.ContainsFunc(f.text, func(form string) bool { return stored[form] }) ||
		slices.ContainsFunc(f.binary, func(form []byte) bool { return stored[string(form)] })
}
