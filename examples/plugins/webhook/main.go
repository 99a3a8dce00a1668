// Webhook is a plain sink that posts rows as JSON arrays, at least once.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/runnelhq/runnel/sdk"
	"github.com/runnelhq/runnel/sdk/rows"
)

type config struct {
	URL   string `json:"url" jsonschema_description:"Where rows are posted." jsonschema_extras:"x-address=true"`
	Token string `json:"token,omitempty" jsonschema_description:"A bearer token." jsonschema_extras:"x-secret=true"`
}

func post(ctx context.Context, c config, batch []rows.Row) error {
	body, _ := json.Marshal(batch)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL, bytes.NewReader(body))
	if err != nil {
		return sdk.FieldErrorf("url", "is no URL")
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + c.Token}}
	resp, err := rows.Transport(ctx).RoundTrip(req) // a client would follow a redirect without the rows
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the server answered %s", resp.Status) // the hub tries again
	}
	return nil
}

func main() { sdk.Serve(sdk.Connector{Name: "mywebhook", Version: "1.0.0", Sink: rows.Sink(post)}) }
