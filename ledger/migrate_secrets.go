package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/hookmend/hookmend/internal/text"
	"github.com/hookmend/hookmend/ledger/internal/sqldb"
)

// maskStoredSecrets makes what earlier releases stored of URLs and answers what this one would have stored. Payloads stay as they are.
func (l *Ledger) maskStoredSecrets(ctx context.Context, log *slog.Logger) error {
	for _, column := range []exposedColumn{
		{table: "hooks", key: "id", name: "url", mask: text.DigestURL},
		{table: "hooks", key: "id", name: "trouble_detail", mask: text.MaskAnswer},
		{table: "deliveries", key: "id", name: "cause", mask: text.MaskAnswer},
		{table: "attempts", key: "delivery_id", name: "status", mask: text.MaskAnswer},
		{table: "attempts", key: "delivery_id", name: "response", mask: text.MaskAnswer},
		{table: "tries", key: "outbox_id", name: "error", mask: text.MaskAnswer},
		{table: "outbox", key: "id", name: "body", only: `destination LIKE '` + channelPrefix + `%'`, mask: maskAlert},
	} {
		if err := maskColumn[int64](ctx, l.db, column); err != nil {
			return err
		}
	}
	for _, column := range []exposedColumn{
		{table: "listings", key: "name", name: "result", mask: func(page string) string { return maskHookURLs(page, text.DigestURL) }},
		{table: "alerts", key: "subject", name: "cause", mask: text.MaskAnswer},
		{table: "destinations", key: "name", name: "error", mask: text.MaskAnswer},
		{table: "destinations", key: "name", name: "answer", mask: text.MaskAnswer},
	} {
		if err := maskColumn[string](ctx, l.db, column); err != nil {
			return err
		}
	}
	return l.eraseFormerValues(ctx, log)
}

// exposedColumn is a column in which an earlier release may have left a secret.
type exposedColumn struct {
	table, name string
	key         string // an indexed column, which need not be unique
	only        string // a condition on the rows, if they are not all ours
	mask        func(string) string
}

// keyedValue is a row of an exposedColumn.
type keyedValue[K any] struct {
	Key   K      `db:"row_key"`
	Value string `db:"row_value"`
}

// maskColumn passes over values that are too short for a URL with a secret, as the status of nearly every attempt is.
func maskColumn[K int64 | string](ctx context.Context, db *sqldb.DB, c exposedColumn) error {
	from := fmt.Sprintf(`FROM hookmend_%s WHERE length(%s) >= 12`, c.table, c.name)
	if c.only != "" {
		from += ` AND ` + c.only
	}
	listKeys := fmt.Sprintf(`SELECT DISTINCT %[1]s %[2]s AND %[1]s > ? ORDER BY %[1]s LIMIT ?`, c.key, from)
	listValues := fmt.Sprintf(`SELECT DISTINCT %[1]s AS row_key, %[2]s AS row_value %[3]s AND %[1]s IN (?) ORDER BY 1, 2`, c.key, c.name, from)
	update := fmt.Sprintf(`UPDATE hookmend_%s SET %[2]s = ? WHERE %[3]s = ? AND %[2]s = ?`, c.table, c.name, c.key)

	for keys, err := range inBatches(func(last K) ([]K, error) { return sqldb.All[K](db.Read(ctx), listKeys, last, sqldb.BatchSize) }) {
		if err != nil {
			return err
		}
		rows, err := sqldb.All[keyedValue[K]](db.Read(ctx), listValues, keys)
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(row keyedValue[K]) bool { return c.mask(row.Value) == row.Value })
		if len(rows) == 0 {
			continue
		}
		err = db.Write(ctx, func(q sqldb.Querier) error {
			for _, row := range rows {
				if err := q.Exec(update, c.mask(row.Value), row.Key, row.Value); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// These match fields of stored JSON, so that the rest of it stays as it was written. The group is the value, with its quotes.
var (
	// hookURLField goes by the next field, since an alert also has links to GitHub, whose commits look like secrets.
	hookURLField = regexp.MustCompile(`"url":("(?:[^"\\]|\\.)*"),"(?:content_type|api_url)"`)
	causeField   = regexp.MustCompile(`"cause":("(?:[^"\\]|\\.)*")`)
)

func maskHookURLs(document string, mask func(string) string) string {
	for _, field := range hookURLField.FindAllStringSubmatch(document, -1) {
		document = strings.ReplaceAll(document, field[1], maskQuoted(field[1], mask))
	}
	return document
}

// maskAlert masks the cause wherever it is, since an alert's text repeats it.
func maskAlert(body string) string {
	if field := causeField.FindStringSubmatch(body); field != nil {
		unquoted := func(quoted string) string { return quoted[1 : len(quoted)-1] }
		body = strings.ReplaceAll(body, unquoted(field[1]), unquoted(maskQuoted(field[1], text.MaskAnswer)))
	}
	return maskHookURLs(body, text.MaskURL)
}

// maskQuoted masks a JSON string.
func maskQuoted(quoted string, mask func(string) string) string {
	var value string
	if json.Unmarshal([]byte(quoted), &value) != nil {
		return quoted
	}
	masked, _ := json.Marshal(mask(value)) // any string can be written
	return string(masked)
}

// eraseFormerValues rewrites a SQLite file in which a hook has had a secret in its URL. It goes by the digests, and not by what
// this run has changed, so that it also follows a run that was interrupted. The upgrade is of more use than this, so it only warns.
func (l *Ledger) eraseFormerValues(ctx context.Context, log *slog.Logger) error {
	const withDigest = "%/" + text.Masked + "%"
	hadSecrets, err := sqldb.First[bool](l.db.Read(ctx), `
		SELECT EXISTS (SELECT 1 FROM hookmend_hooks WHERE url LIKE ?) OR EXISTS (SELECT 1 FROM hookmend_listings WHERE result LIKE ?)`,
		withDigest, withDigest)
	if err != nil || !hadSecrets || l.IsTemporaryCopy() {
		return err
	}
	if err := l.db.EraseFreeSpace(ctx); err != nil && ctx.Err() == nil {
		log.WarnContext(ctx, "the file's free pages may still have the secrets of hooks' URLs; a copy from hookmend backup has none", "reason", err)
	}
	return ctx.Err()
}
