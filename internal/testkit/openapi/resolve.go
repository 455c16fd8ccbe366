package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// operation parses an operation and all that it refers to. The library's own
// loader would do that for the whole description, which takes many seconds.
func (d *Description) operation(source string) (*openapi3.Operation, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.operations[source]; known != nil {
		return known, nil
	}
	operation := &openapi3.Operation{}
	if err := json.Unmarshal([]byte(source), operation); err != nil {
		return nil, err
	}
	var errs []error
	for _, parameter := range operation.Parameters {
		if err := parseComponent(d, parameter.Ref, &parameter.Value); err != nil {
			return nil, err
		}
		errs = append(errs, d.resolveSchema(parameter.Value.Schema))
	}
	for _, response := range operation.Responses.Map() {
		if err := parseComponent(d, response.Ref, &response.Value); err != nil {
			return nil, err
		}
		errs = append(errs, d.resolveContent(response.Value.Content))
	}
	if operation.RequestBody != nil {
		errs = append(errs, d.resolveContent(operation.RequestBody.Value.Content))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	d.operations[source] = operation
	return operation, nil
}

// parseComponent fills in the value that a reference names. An empty reference leaves the value as it is.
func parseComponent[T any](d *Description, reference string, value **T) error {
	if reference == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(d.components[reference]), value); err != nil {
		return fmt.Errorf("reading %s: %w", reference, err)
	}
	return nil
}

func (d *Description) resolveContent(content openapi3.Content) error {
	if media := content[jsonType]; media != nil {
		return d.resolveSchema(media.Schema)
	}
	return nil
}

// resolveSchema fills in every reference in a schema, at any depth. The caller holds the lock.
func (d *Description) resolveSchema(ref *openapi3.SchemaRef) error {
	if ref == nil {
		return nil
	}
	if known := d.schemas[ref.Ref]; known != nil {
		ref.Value = known
		return nil
	}
	if err := parseComponent(d, ref.Ref, &ref.Value); err != nil {
		return err
	}
	schema := ref.Value
	if ref.Ref != "" {
		d.schemas[ref.Ref] = schema
	}
	parts := slices.Concat(schema.AllOf, schema.AnyOf, schema.OneOf)
	parts = append(parts, schema.Items, schema.Not, schema.AdditionalProperties.Schema)
	for _, part := range slices.AppendSeq(parts, maps.Values(schema.Properties)) {
		if err := d.resolveSchema(part); err != nil {
			return err
		}
	}
	return nil
}
