package proxy

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// An exchange is what the two sides of the guards share about one client request.
type exchange struct {
	// request ends once the reply has been written.
	request context.Context
	// judged is the tool or prompt whose definition the guards saw.
	judged atomic.Pointer[item]
	// listed is the list that the guards got, sorted by name.
	listed atomic.Pointer[[]*item]
	// original is the server's last result, if its bytes may go out.
	original atomic.Pointer[original]
	// waiting is a call that was left open for the answer to its question.
	waiting atomic.Pointer[waitingCall]
}

// An original is a result as the server sent it, and as the guards got it.
type original struct {
	fields  rawjson.Object
	decoded host.Snapshot
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return x
	}
	return &exchange{request: ctx}
}

// server returns the name of the judged item's server, if there is one.
func (x *exchange) server() string {
	if it := x.judged.Load(); it != nil {
		return it.backend.Name
	}
	return ""
}

// serverOfListed goes by the list that the guards got, since the catalog may have changed.
func (x *exchange) serverOfListed(name string) string {
	listed := x.listed.Load()
	if listed == nil {
		return ""
	}
	i, found := slices.BinarySearchFunc(*listed, name, func(it *item, name string) int { return strings.Compare(it.name, name) })
	if !found {
		return ""
	}
	return (*listed)[i].backend.Name
}

// metaOf returns a request's _meta. The SDK's getter panics without parameters.
func metaOf(req mcp.Request) map[string]any {
	if params := reflect.ValueOf(req.GetParams()); !params.IsValid() || params.IsNil() {
		return nil
	}
	return req.GetParams().GetMeta()
}

func isModern(req mcp.Request) bool {
	version, _ := metaOf(req)[mcp.MetaKeyProtocolVersion].(string)
	return version >= wire.NewProtocol
}

// serve is a request from end to end: through the guards, which call Forward,
// and back onto the wire.
func (f *front) serve(ctx context.Context, method string, req mcp.Request, guards mcp.MethodHandler) (mcp.Result, error) {
	if method == "ping" || strings.HasPrefix(method, "notifications/") {
		return guards(ctx, method, req)
	}
	modern := isModern(req)
	_ = f.proxy.ready(ctx, !modern) // a call that is canceled meanwhile still gets its audit record
	if err := f.proxy.makeRoom(ctx, method, req); err != nil {
		return nil, err
	}
	x := &exchange{request: ctx}
	ctx = host.WithServer(context.WithValue(ctx, exchangeKey{}, x), x.server)
	ctx = host.WithListed(ctx, x.serverOfListed)
	result, err := guards(ctx, method, req)
	asksClient := err == nil && wire.Unfinished(result)
	if waiting := x.waiting.Load(); waiting != nil && !asksClient {
		f.proxy.waiting.abandon(waiting)
	}
	if err != nil {
		return nil, protocolError(err)
	}
	if list, ok := result.(*mcp.ListToolsResult); ok && modern && !f.proxy.options.OneClient {
		f.mirror(list.Tools)
	}
	fields := x.unedited(result)
	if fields == nil {
		fields, err = encodeResult(result)
		if err != nil {
			f.proxy.options.Logger.ErrorContext(ctx, "cannot encode a result", "method", method, "error", err)
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The result could not be sent." + mayHaveHappened}
		}
	}
	if fields == nil {
		return result, nil
	}
	return newRawResult(fields, result, modern), nil
}

// unedited returns the server's own bytes if result still says the same.
func (x *exchange) unedited(result mcp.Result) rawjson.Object {
	o := x.original.Load()
	if o == nil || !o.decoded.Matches(result) {
		return nil
	}
	return o.fields
}

// protocolError gives a code to the proxy's own errors where no guard has.
func protocolError(err error) error {
	_, refused := errors.AsType[*guard.Refusal](err)
	if _, failed := errors.AsType[*guard.Failure](err); refused || failed {
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	}
	return err
}
