package guard

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpguard/mcpguard/internal/authz"
)

// An authorizer enforces the decisions of package authz.
type authorizer struct{ *authz.Policy }

// collectGrants finds a caller's grants. A panic in the policy's Lookup is an error.
func (a *authorizer) collectGrants(ctx context.Context, caller string, token *auth.TokenInfo) (_ *authz.Grants, err error) {
	defer catchPanic(&err)
	return a.GrantsOf(ctx, caller, token)
}

// refusalFor returns nil only for a verdict that permits.
func refusalFor(v authz.Verdict) error {
	switch v.Reason {
	case authz.Permitted:
		return nil
	case authz.ArgumentDenied:
		return &Refusal{Code: CodeArgumentDenied, Message: v.Message}
	case authz.ResourceDenied:
		return &Refusal{Code: CodeResourceDenied, Message: v.Message}
	case authz.TooManyResources:
		return &Refusal{Code: CodeArgumentsTooLarge, Message: v.Message}
	case authz.Misshapen:
		return &Refusal{Code: CodeInvalidArguments, Message: v.Message}
	case authz.Ambiguous:
		return malformed(errors.New(v.Message))
	default:
		return unknownTool(&step{name: authorizeName}, nil)
	}
}
