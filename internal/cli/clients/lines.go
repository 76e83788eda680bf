package clients

// This file reads and writes the lines of stdio. The SDK's own transport hides which
// messages form a batch, and keeps their replies where no bound can count them.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A line is one message, or a batch.
type line struct {
	messages []jsonrpc.Message
	isBatch  bool
}

// calls returns the messages that want a reply.
func (l line) calls() (calls []*jsonrpc.Request) {
	for _, message := range l.messages {
		if req, ok := message.(*jsonrpc.Request); ok && req.IsCall() {
			calls = append(calls, req)
		}
	}
	return calls
}

func (l line) encode() ([]byte, error) {
	var texts [][]byte
	for _, message := range l.messages {
		text, err := jsonrpc.EncodeMessage(message)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	if !l.isBatch {
		return append(texts[0], '\n'), nil
	}
	return slices.Concat([]byte("["), bytes.Join(texts, []byte(",")), []byte("]\n")), nil
}

type lineReader struct {
	limited *io.LimitedReader
	decoder *json.Decoder
}

func newLineReader(in io.Reader) lineReader {
	limited := &io.LimitedReader{R: in}
	return lineReader{limited, json.NewDecoder(limited)}
}

func (r lineReader) next() (line, error) {
	r.limited.N = mcp.DefaultMaxLineLength
	var text json.RawMessage
	err := r.decoder.Decode(&text)
	if err != nil && r.limited.N == 0 {
		return line{}, fmt.Errorf("the client sent a line that is longer than %d MiB", mcp.DefaultMaxLineLength>>20)
	}
	if err != nil {
		return line{}, err
	}
	return decodeLine(text)
}

func decodeLine(text json.RawMessage) (line, error) {
	l := line{isBatch: text[0] == '['}
	var texts []json.RawMessage
	if !l.isBatch {
		texts = append(texts, text)
	} else if err := json.Unmarshal(text, &texts); err != nil {
		return line{}, err
	}
	if len(texts) == 0 {
		return line{}, errors.New("the client sent an empty batch")
	}
	for _, text := range texts {
		message, err := jsonrpc.DecodeMessage(text)
		if err != nil {
			return line{}, err
		}
		l.messages = append(l.messages, message)
	}
	return l, nil
}
