package openapi

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

// generalErrors are the statuses that any route can give, though the description lists them only for some.
// They stand for a renamed repository, a bad credential, a missing permission, a rate limit and an outage.
var generalErrors = []int{301, 401, 403, 404, 429, 500, 502, 503, 504}

// CheckAnswer judges the status and the body of the answer to a request.
func (d *Description) CheckAnswer(request *http.Request, status int, body []byte) error {
	c, err := d.find(request)
	if err == nil {
		err = d.checkAnswer(c, request, status, body)
	}
	if err != nil {
		return fmt.Errorf("the answer %d to %s %s:\n%w", status, request.Method, request.URL.RequestURI(), err)
	}
	return nil
}

func (d *Description) checkAnswer(c call, request *http.Request, status int, body []byte) error {
	described := c.operation.Responses.Status(status)
	switch {
	case status == http.StatusNotModified:
		if request.Header.Get("If-None-Match") == "" && request.Header.Get("If-Modified-Since") == "" {
			return errors.New("the request was not conditional")
		}
		return nil
	case described == nil && slices.Contains(generalErrors, status):
		return d.checkGeneralError(body)
	case described == nil:
		return fmt.Errorf("%s never answers %d", c.name, status)
	}
	media := described.Value.Content[jsonType]
	if media == nil || media.Schema == nil {
		return nil
	}
	return checkJSON(media.Schema.Value, body)
}

func (d *Description) checkGeneralError(body []byte) error {
	schema := &openapi3.SchemaRef{Ref: "#/components/schemas/basic-error"}
	d.mu.Lock()
	err := d.resolveSchema(schema)
	d.mu.Unlock()
	if err != nil {
		return err
	}
	return checkJSON(schema.Value, body)
}
