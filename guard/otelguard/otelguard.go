// Package otelguard reports guarded tool calls to OpenTelemetry: a span for each
// call, and metrics for calls, refusals and duration. Names follow the semantic
// conventions for MCP, version 1.41.0; those that begin with "mcpguard." are its
// own. It records no arguments, results, messages or callers, and nothing that a
// caller can invent but the request's id, on the span.
package otelguard

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/semconv/v1.41.0/mcpconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpguard/mcpguard/guard"
)

// Options configures [Observe].
type Options struct {
	// TracerProvider and MeterProvider default to OpenTelemetry's global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator reads the request's _meta. The default is W3C Trace Context
	// alone, since baggage would carry the caller's text into other telemetry.
	Propagator propagation.TextMapPropagator
}

const scope = "github.com/mcpguard/mcpguard/guard/otelguard"

// Observe returns a guard that reports every call, wherever it is listed. The
// span continues the trace in the request's _meta, and is in the handler's
// context. An error in the telemetry goes to otel.Handle and refuses no call.
// Reads of resources and prompts are reported too. opts may be nil.
func Observe(opts *Options) guard.Guard {
	opts = cmp.Or(opts, &Options{})
	o := &observer{propagator: opts.Propagator, versions: mcp.SupportedProtocolVersions()}
	if o.propagator == nil {
		o.propagator = propagation.TraceContext{}
	}
	o.tracer = cmp.Or(opts.TracerProvider, otel.GetTracerProvider()).Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))
	meter := cmp.Or(opts.MeterProvider, otel.GetMeterProvider()).Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	var errs [3]error
	o.duration, errs[0] = mcpconv.NewServerOperationDuration(meter,
		metric.WithExplicitBucketBoundaries(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300))
	o.calls, errs[1] = meter.Int64Counter("mcpguard.calls", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that reached the guards."))
	o.refusals, errs[2] = meter.Int64Counter("mcpguard.refusals", metric.WithUnit("{refusal}"),
		metric.WithDescription("Refusals of calls, enforced or in shadow mode."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
	}
	return guard.Observe("otelguard", o.begin)
}

type observer struct {
	tracer          trace.Tracer
	propagator      propagation.TextMapPropagator
	versions        []string
	duration        mcpconv.ServerOperationDuration
	calls, refusals metric.Int64Counter
}

func (o *observer) begin(ctx context.Context, call *guard.Call) (context.Context, func(guard.Outcome), error) {
	request := o.requestAttributes(ctx, call)
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(request...), trace.WithAttributes(requestID(guard.RequestFrom(ctx))...)}
	// A parent in _meta displaces the HTTP request's span, which becomes a link.
	ambient := trace.SpanContextFromContext(ctx)
	ctx = o.propagator.Extract(ctx, metaCarrier(call.Request.Params.Meta))
	if ambient.IsValid() && !ambient.Equal(trace.SpanContextFromContext(ctx)) {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: ambient}))
	}
	// The tool's name comes at the end: only then is it known to be a real one.
	ctx, span := o.tracer.Start(ctx, call.Method, options...)
	return ctx, func(outcome guard.Outcome) {
		defer span.End()
		var target []attribute.KeyValue
		if name, known := targetAttribute(call, outcome); known {
			target = append(target, name)
			span.SetName(call.Method + " " + name.Value.AsString())
		}
		standard, own := errorAttributes(outcome), outcomeAttributes(outcome)
		span.SetAttributes(slices.Concat(target, standard, own)...)
		if call.Method != callTool {
			// In the counters, a series without a method is a tool's.
			target = append(target, semconv.McpMethodNameKey.String(call.Method))
		}
		if outcome.Code != "" {
			span.SetStatus(codes.Error, string(outcome.Code))
		}
		o.duration.RecordSet(ctx, outcome.Duration.Seconds(), attribute.NewSet(slices.Concat(request, target, standard)...))
		o.calls.Add(ctx, 1, metric.WithAttributes(slices.Concat(target, own)...))
		if outcome.Refusal != nil {
			o.refusals.Add(ctx, 1, metric.WithAttributes(slices.Concat(target, refusalAttributes(outcome.Refusal, false))...))
		}
		for _, would := range outcome.Shadowed {
			refusal := refusalAttributes(would, true)
			span.AddEvent("mcpguard.shadow_refusal", trace.WithAttributes(refusal...))
			o.refusals.Add(ctx, 1, metric.WithAttributes(slices.Concat(target, refusal)...))
		}
	}, nil
}

// A metaCarrier shows a propagator the strings in a request's _meta.
type metaCarrier mcp.Meta

func (m metaCarrier) Get(key string) string {
	value, _ := m[key].(string)
	return value
}

func (m metaCarrier) Keys() []string { return slices.Collect(maps.Keys(m)) }

// Set does nothing: the request is only read.
func (metaCarrier) Set(string, string) {}
