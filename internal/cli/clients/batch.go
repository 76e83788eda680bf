package clients

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// withoutBatches is the first protocol version in which a request has one message.
const withoutBatches = "2025-06-18"

// countMessages returns how many messages the SDK will find in r at most, and the
// request to hand on.
func countMessages(r *http.Request) (int, *http.Request) {
	if r.Method != http.MethodPost || r.Header.Get(versionHeader) >= withoutBatches {
		return 1, r
	}
	body, _ := io.ReadAll(io.LimitReader(r.Body, mcp.DefaultMaxRequestBodyBytes)) // the SDK meets an error again
	whole := *r
	whole.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	var batch []struct{}
	_ = json.NewDecoder(bytes.NewReader(body)).Decode(&batch) // anything else is one message
	return max(len(batch), 1), &whole
}
