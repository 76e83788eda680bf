package guard

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

const (
	confirmArgument = "confirm"
	confirmProperty = `{"type":"boolean","description":"Leave this out to get a preview. Set it to true only after the user has seen that preview and agreed."}`
)

// argument lists "confirm" if the approver may use it. A list cannot vary by
// connection, so that includes a fallback.
func (c *confirmation) argument() ownArgument {
	own := ownArgument{name: confirmArgument}
	if c.who.Method(false) == approver.Argument {
		own.property = json.RawMessage(confirmProperty)
	}
	return own
}

// checkTool fails for a tool whose own "confirm" property could never carry an approval.
func (c *confirmation) checkTool(_ *mcp.Tool, s *schema.Schema) error {
	if c.who.Method(false) == approver.Argument && s.Rejects(confirmArgument, true) {
		return errors.New(`it declares a "confirm" that cannot be true, which confirm.Argument needs; rename that property`)
	}
	return nil
}

// sentConfirm returns the caller's own "confirm": not a default, and not what a
// guard wrote. Another spelling that the tool does not declare voids it, since the
// two may disagree.
func sentConfirm(call *Call) any {
	for key := range call.parsed.sent {
		if key != confirmArgument && strings.EqualFold(key, confirmArgument) && !call.parsed.schema.Declares(key) {
			return nil
		}
	}
	return call.parsed.sent[confirmArgument]
}

// checkArgument refuses with the preview unless "confirm": true counts. It does
// not once the preview has changed under a call that is under way.
func (a *attempt) checkArgument(ctx context.Context, previewChanged bool) error {
	sent := sentConfirm(a.call)
	confirmed := sent == true && !previewChanged
	if a.PreviewFirst {
		if confirmed {
			shown, err := a.take(ctx, "")
			if err != nil {
				return err
			}
			confirmed = shown != nil && shown.Preview == a.previewDigest()
		}
		if !confirmed {
			if err := a.put(ctx, "", ticket{}); err != nil {
				return err
			}
		}
	}
	if confirmed {
		a.note(ctx, answerAccept)
		return nil
	}
	a.note(ctx, answerPending)
	message := a.question() + "\n\nNothing was done. Show this to the user, and only if they agree, repeat the call with \"confirm\": true."
	if _, isBoolean := sent.(bool); sent != nil && !isBoolean {
		message += ` "confirm" must be a JSON boolean: true, without quotes.`
	}
	return &Refusal{Code: CodeConfirmRequired, Message: message}
}
