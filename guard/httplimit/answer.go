package httplimit

import (
	"bytes"
	"encoding/json"
)

// beginsAsAnswer reports whether the start of a body is that of a JSON-RPC response.
func beginsAsAnswer(start []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(start))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return false
	}
	for {
		key, _ := decoder.Token()
		if key != "jsonrpc" && key != "id" {
			return key == "result" || key == "error"
		}
		if decoder.Decode(new(json.RawMessage)) != nil {
			return false
		}
	}
}

// hasMethod reports whether a body could be read as a request, however it begins.
func hasMethod(body []byte) bool {
	var message struct{ Method json.RawMessage }
	return json.Unmarshal(body, &message) != nil || message.Method != nil
}
