package ledger

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
)

func jsonValue[T any](v T) (driver.Value, error) {
	encoded, err := json.Marshal(v)
	return string(encoded), err
}

func scanJSON[T any](column any, into *T) error {
	encoded, ok := column.(string)
	if !ok {
		return fmt.Errorf("want JSON text, got %T", column)
	}
	return json.Unmarshal([]byte(encoded), into)
}
