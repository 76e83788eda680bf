package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	"github.com/mcpguard/mcpguard/internal/text"
)

// A Task is what a host application says about the work that a request belongs
// to, under "mcpguard/task" in the request's _meta. The model cannot write there,
// but any client can. Tools and Tables only narrow what a policy allows. ID and
// Text can loosen a decision, so use them only if you trust your clients.
type Task struct {
	// ID names a conversation.
	ID string `json:"id"`
	// Text is the user's own request.
	Text string `json:"text"`
	// Tools and Tables are all that the task needs; nil if it does not say.
	Tools  []string `json:"tools"`
	Tables []string `json:"tables"`
}

const taskKey = "mcpguard/task"

// TaskFrom returns the task of the request that the guards are judging, or the
// zero Task. Its error is a [*Refusal] of a task that cannot be read.
func TaskFrom(ctx context.Context) (Task, error) {
	req := RequestFrom(ctx)
	if req == nil || req.GetParams() == nil || reflect.ValueOf(req.GetParams()).IsNil() {
		return Task{}, nil
	}
	value := req.GetParams().GetMeta()[taskKey]
	if value == nil {
		return Task{}, nil
	}
	data, err := json.Marshal(value)
	var task Task
	if err == nil {
		// A misspelt "tools" must not leave the task unnarrowed.
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&task)
	}
	if err != nil {
		return Task{}, &Refusal{Code: CodeMalformedArguments, Message: "The client sent a " + taskKey + " that cannot be read (" + text.OneLine(text.Clip(err.Error(), 200)) + "); tell the user."}
	}
	return task, nil
}
