package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
)

// CheckRequest judges a request's route, method, parameters and body. It leaves the body ready to be read again.
func (d *Description) CheckRequest(request *http.Request) error {
	c, err := d.find(request)
	if err == nil {
		err = errors.Join(c.checkQueryNames(request), c.checkParameters(request), c.checkBody(request))
	}
	if err != nil {
		return fmt.Errorf("the request %s %s:\n%w", request.Method, request.URL.RequestURI(), err)
	}
	return nil
}

// checkQueryNames refuses a parameter that the route does not have. GitHub would silently ignore it.
func (c call) checkQueryNames(request *http.Request) error {
	query, err := url.ParseQuery(request.URL.RawQuery)
	errs := []error{err}
	for name, values := range query {
		if c.operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name) == nil {
			errs = append(errs, fmt.Errorf("%s has no query parameter %q", c.name, name))
		}
		if len(values) > 1 {
			errs = append(errs, fmt.Errorf("the query parameter %q is repeated", name))
		}
	}
	return errors.Join(errs...)
}

func (c call) checkParameters(request *http.Request) error {
	input := &openapi3filter.RequestValidationInput{
		Request:    request,
		PathParams: c.pathValues,
		Options:    &openapi3filter.Options{SkipSettingDefaults: true},
	}
	var errs []error
	for _, parameter := range c.operation.Parameters {
		err := openapi3filter.ValidateParameter(request.Context(), input, parameter.Value)
		if _, breaksSchema := errors.AsType[*openapi3.SchemaError](err); breaksSchema {
			err = fmt.Errorf("parameter %q: %w", parameter.Value.Name, summarize(err))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (c call) checkBody(request *http.Request) error {
	var body []byte
	if request.Body != nil {
		var err error
		if body, err = io.ReadAll(request.Body); err != nil {
			return err
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
	}
	described := c.operation.RequestBody
	switch {
	case len(body) == 0 && described != nil && described.Value.Required:
		return fmt.Errorf("%s needs a body", c.name)
	case len(body) == 0:
		return nil
	case described == nil || described.Value.Content[jsonType] == nil:
		return fmt.Errorf("%s takes no JSON body", c.name)
	}
	return checkJSON(described.Value.Content[jsonType].Schema.Value, body)
}
