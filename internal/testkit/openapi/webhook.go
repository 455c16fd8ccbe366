package openapi

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// CheckWebhook judges the payload of an event, such as "pull_request" with the action "opened". A push has no action.
func (d *Description) CheckWebhook(event, action string, payload []byte) error {
	name := strings.TrimSuffix(event+"."+action, ".")
	source, described := d.webhooks[strings.NewReplacer("_", "-", ".", "-").Replace(name)]
	if !described {
		return fmt.Errorf("GitHub describes no webhook %s", name)
	}
	operation, err := d.operation(gjson.Get(source, "post").Raw)
	if err != nil {
		return err
	}
	if err := checkJSON(operation.RequestBody.Value.Content[jsonType].Schema.Value, payload); err != nil {
		return fmt.Errorf("the payload of %s:\n%w", name, err)
	}
	return nil
}
