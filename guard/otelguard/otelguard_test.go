package otelguard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/otelguard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A fixture is a server that reports to the real OpenTelemetry SDK.
type fixture struct {
	t       *testing.T
	server  *mcp.Server
	options otelguard.Options
	spans   *tracetest.SpanRecorder
	reader  *sdkmetric.ManualReader
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, server: mcptest.NewServer(nil), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	f.options.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(f.spans))
	f.options.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(f.reader))
	// "act" does what its argument says, and answers with what its context holds.
	tool := &mcp.Tool{Name: "act", InputSchema: json.RawMessage(`{"type":"object","required":["do"]}`)}
	f.server.AddTool(tool, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		switch guard.CallFrom(ctx).Arguments["do"] {
		case "fail":
			return nil, errors.New("INVENTED")
		case "break":
			return nil, &jsonrpc.Error{Code: 1, Message: "INVENTED"}
		case "panic":
			panic("INVENTED")
		case "pause":
			return &mcp.CallToolResult{RequestState: "halfway"}, nil
		case "sleep":
			time.Sleep(1500 * time.Millisecond)
		}
		text := trace.SpanContextFromContext(ctx).SpanID().String() + baggage.FromContext(ctx).String()
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	})
	return f
}

func (f *fixture) install(guards ...guard.Guard) {
	options := guard.Configure(guard.Options{
		Logger: new(mcptest.Log).Logger(),
		Caller: func(context.Context, mcp.Request) (string, error) { return "INVENTED", nil },
	})
	if _, err := guard.Install(f.server, options, guard.Chain(guards...), otelguard.Observe(&f.options)); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) lastSpan() sdktrace.ReadOnlySpan { return f.spans.Ended()[len(f.spans.Ended())-1] }

func (f *fixture) collect() metricdata.ScopeMetrics {
	var all metricdata.ResourceMetrics
	if err := f.reader.Collect(f.t.Context(), &all); err != nil {
		f.t.Fatal(err)
	}
	return all.ScopeMetrics[0]
}

// wantSeries compares all series of a metric, each as its labels and its count.
func (f *fixture) wantSeries(name string, want ...string) {
	f.t.Helper()
	var got []string
	for _, m := range f.collect().Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == name {
			for _, p := range sum.DataPoints {
				got = append(got, fmt.Sprint(labels(p.Attributes.ToSlice()), " ", p.Value))
			}
		}
		if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok && m.Name == name {
			for _, p := range histogram.DataPoints {
				got = append(got, fmt.Sprint(labels(p.Attributes.ToSlice()), " ", p.Count))
			}
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	wantEqual(f.t, strings.Join(got, "\n"), strings.Join(want, "\n"))
}

func labels(attributes []attribute.KeyValue) string {
	// It depends on the SDK's version, and has a test of its own.
	set, _ := attribute.NewSetWithFiltered(attributes, attribute.NewDenyKeysFilter("jsonrpc.request.id"))
	return set.Encoded(attribute.DefaultEncoder())
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}

func TestSpanOnEveryLink(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f := newFixture(t)
		f.install()
		inHandler := mcptest.Connect(t, link, f.server, nil).OK("act", `{}`)
		want := "gen_ai.operation.name=execute_tool,gen_ai.tool.name=act,mcp.method.name=tools/call,mcp.protocol.version=" + link.Protocol + ",mcpguard.outcome=ok"
		if link.Transport != mcptest.Stdio {
			want += ",network.protocol.name=http,network.transport=tcp"
		} else {
			want += ",network.transport=pipe"
		}
		span := f.lastSpan()
		wantEqual(t, len(f.spans.Ended()), 1)
		wantEqual(t, labels(span.Attributes()), want)
		wantEqual(t, fmt.Sprintln(span.Name(), span.SpanKind(), span.Status().Code, span.Parent().IsValid()), "tools/call act server Unset false\n")
		wantEqual(t, inHandler, span.SpanContext().SpanID().String())
	})
}

func TestMetrics(t *testing.T) {
	f := newFixture(t)
	f.install(guard.ValidateInput(nil))
	client := mcptest.Connect(t, mcptest.New, f.server, nil)
	for _, arguments := range []string{`{"do":1}`, `{"do":2}`, `{}`, `{"do":"fail"}`, `{"do":"break"}`, `{"do":"panic"}`} {
		_, _ = client.Try("act", arguments)
	}
	client.Unknown("one")
	client.Unknown("two")

	const act, call = "gen_ai.tool.name=act,", "mcp.method.name=tools/call,mcp.protocol.version=2026-07-28"
	f.wantSeries("mcpguard.calls",
		act+"mcpguard.outcome=ok 2",
		act+"mcpguard.code=invalid_arguments,mcpguard.guard=ValidateInput,mcpguard.outcome=refused 1",
		act+"mcpguard.code=tool_error,mcpguard.outcome=failed 2",
		act+"mcpguard.code=internal_error,mcpguard.guard=core,mcpguard.outcome=failed 1",
		"mcpguard.code=unknown_tool,mcpguard.guard=core,mcpguard.outcome=refused 2")
	f.wantSeries("mcpguard.refusals",
		act+"mcpguard.code=invalid_arguments,mcpguard.guard=ValidateInput,mcpguard.shadow=false 1",
		"mcpguard.code=unknown_tool,mcpguard.guard=core,mcpguard.shadow=false 2")
	const operation, pipe = "gen_ai.operation.name=execute_tool,", ",network.transport=pipe"
	f.wantSeries("mcp.server.operation.duration",
		operation+act+call+pipe+" 2",
		"error.type=tool_error,"+operation+act+call+pipe+" 3",
		"error.type=1,"+operation+act+call+pipe+",rpc.response.status_code=1 1",
		"error.type=-32602,"+operation+call+pipe+",rpc.response.status_code=-32602 2")
	wantEqual(t, labels(f.lastSpan().Attributes()), "error.type=-32602,"+operation+call+
		",mcpguard.code=unknown_tool,mcpguard.guard=core,mcpguard.outcome=refused"+pipe+",rpc.response.status_code=-32602")
}

func TestDurationIsInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.install()
		mcptest.Connect(t, mcptest.New, f.server, nil).OK("act", `{"do":"sleep"}`)
		m := f.collect().Metrics[0]
		point := m.Data.(metricdata.Histogram[float64]).DataPoints[0]
		wantEqual(t, fmt.Sprintln(m.Unit, point.Sum, point.Bounds), "s 1.5 [0.01 0.02 0.05 0.1 0.2 0.5 1 2 5 10 30 60 120 300]\n")
		wantEqual(t, f.lastSpan().EndTime().Sub(f.lastSpan().StartTime()), 1500*time.Millisecond)
	})
}

func TestShadowMode(t *testing.T) {
	f := newFixture(t)
	hide := guard.View("Hide", func(context.Context, string, *mcp.Tool) (*mcp.Tool, error) { return nil, nil })
	f.install(guard.UnsafeShadow(hide, guard.ValidateInput(nil)))
	mcptest.Connect(t, mcptest.New, f.server, nil).OK("act", `{}`)
	const hidden, invalid = "mcpguard.code=unknown_tool,mcpguard.guard=Hide,mcpguard.shadow=true",
		"mcpguard.code=invalid_arguments,mcpguard.guard=ValidateInput,mcpguard.shadow=true"
	f.wantSeries("mcpguard.calls", "gen_ai.tool.name=act,mcpguard.outcome=ok 1")
	f.wantSeries("mcpguard.refusals", "gen_ai.tool.name=act,"+hidden+" 1", "gen_ai.tool.name=act,"+invalid+" 1")
	events := f.lastSpan().Events()
	wantEqual(t, fmt.Sprintln(len(events), events[0].Name, labels(events[0].Attributes), f.lastSpan().Status().Code), "2 mcpguard.shadow_refusal "+hidden+" Unset\n")
}

func TestEachRoundOfAConfirmation(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		f := newFixture(t)
		f.install(guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
		client, _ := f.askable(link)
		client.OK("act", `{}`)
		f.wantSeries("mcpguard.calls", "gen_ai.tool.name=act,mcpguard.outcome=input_required 1", "gen_ai.tool.name=act,mcpguard.outcome=ok 1")
	}
}

func TestRoundWithoutAQuestionIsUnfinished(t *testing.T) {
	f := newFixture(t)
	f.install()
	opts := &mcptest.Options{ClientOptions: mcp.ClientOptions{MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}}}
	mcptest.Connect(t, mcptest.New, f.server, opts).Call("act", `{"do":"pause"}`)
	f.wantSeries("mcpguard.calls", "gen_ai.tool.name=act,mcpguard.outcome=input_required 1")
}

func TestCallerInventsNothing(t *testing.T) {
	f := newFixture(t)
	f.install(guard.ValidateInput(&guard.ValidateOptions{RefuseUndeclared: true}))
	client := mcptest.Connect(t, mcptest.Old, f.server, nil)
	meta := mcp.Meta{mcp.MetaKeyProtocolVersion: "1999-INVENTED", "baggage": "a=INVENTED"}
	if mcptest.SDKSince19() { // it refuses an unknown version itself
		delete(meta, mcp.MetaKeyProtocolVersion)
	}
	calls := [][2]string{{"INVENTED", `{}`}, {"act", `{"INVENTED":"INVENTED"}`}, {"act", `{"INVENTED":1,"INVENTED":2}`}, {"act", `{"do":"fail"}`}, {"act", `{"do":"panic"}`}}
	for _, c := range calls {
		_, _ = client.CallTool(t.Context(), &mcp.CallToolParams{Meta: meta, Name: c[0], Arguments: json.RawMessage(c[1])})
	}
	wantEqual(t, len(f.spans.Ended()), len(calls))
	all, err := json.Marshal([]any{tracetest.SpanStubsFromReadOnlySpans(f.spans.Ended()), f.collect()})
	if err != nil || strings.Contains(string(all), "INVENTED") || strings.Count(string(all), "malformed_arguments") < 3 {
		t.Errorf("got error %v and %s", err, all)
	}
}

func TestTraceGoesOnFromMeta(t *testing.T) {
	const traceID, spanID = "0123456789abcdef0123456789abcdef", "0123456789abcdef"
	const parent = "00-" + traceID + "-" + spanID + "-01"
	ambient := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	call := func(f *fixture, link mcptest.Link, meta mcp.Meta) string {
		result, err := mcptest.Connect(t, link, f.server, nil).CallTool(t.Context(), &mcp.CallToolParams{Meta: meta, Name: "act"})
		if err != nil || result.IsError {
			t.Fatal(result, err)
		}
		return mcptest.Text(result)
	}
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.HTTP} {
		f := newFixture(t)
		f.install()
		inHandler := call(f, link, mcp.Meta{"traceparent": parent, "tracestate": "a=b", "baggage": "c=d"})
		span := f.lastSpan()
		wantEqual(t, fmt.Sprint(span.SpanContext().TraceID(), span.Parent().SpanID(), span.SpanContext().TraceState(), span.Links()), traceID+" "+spanID+" a=b []")
		wantEqual(t, strings.Contains(inHandler, "c=d"), false)

		// As HTTP instrumentation does, put a span around the call.
		f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				return next(trace.ContextWithSpanContext(ctx, ambient), method, req)
			}
		})
		call(f, link, mcp.Meta{"traceparent": parent})
		wantEqual(t, f.lastSpan().Parent().SpanID().String(), spanID)
		wantEqual(t, len(f.lastSpan().Links()) == 1 && f.lastSpan().Links()[0].SpanContext.Equal(ambient), true)
		for _, unusable := range []any{nil, 7, "00-xyz", []string{parent}} {
			call(f, link, mcp.Meta{"traceparent": unusable})
			wantEqual(t, f.lastSpan().Parent().Equal(ambient) && len(f.lastSpan().Links()) == 0, true)
		}
	}
	f := newFixture(t)
	f.options.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	f.install()
	wantEqual(t, strings.HasSuffix(call(f, mcptest.New, mcp.Meta{"baggage": "c=d"}), "c=d"), true)
}

func TestGlobalProviders(t *testing.T) {
	f := newFixture(t)
	otel.SetTracerProvider(f.options.TracerProvider)
	otel.SetMeterProvider(f.options.MeterProvider)
	if _, err := guard.Install(f.server, otelguard.Observe(nil)); err != nil {
		t.Fatal(err)
	}
	mcptest.Connect(t, mcptest.New, f.server, nil).OK("act", `{}`)
	wantEqual(t, len(f.spans.Ended()), 1)
	f.wantSeries("mcpguard.calls", "gen_ai.tool.name=act,mcpguard.outcome=ok 1")
}
