package inbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/text"
)

var webhookClient = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A Format is the shape of the webhook's JSON.
type Format string

// The formats. The default is FormatText.
const (
	// FormatText is {"text": …}, which Slack, Mattermost and Google Chat take.
	FormatText    Format = "text"
	FormatDiscord Format = "discord"
	// FormatTeams is an Adaptive Card, which a Teams workflow takes.
	FormatTeams Format = "teams"
)

// announce leaves out arguments and preview: they are the model's text, and may
// hold what the chat's readers must not see.
func (b *Inbox) announce(ctx context.Context, e *entry) {
	tool := chatCode(e.Tool)
	if e.Server() != "" {
		tool += " on " + chatCode(e.Server())
	}
	message, link := fmt.Sprintf("A call of %s by %s waits for approval, with the id %s.", tool, chatCode(e.Caller), e.ID), ""
	if b.opts.PageURL != "" {
		link = b.opts.PageURL + "?id=" + e.ID
	}
	err := post(ctx, b.opts.Webhook, payloads[b.opts.Format](message, link))
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // a webhook's URL is its secret
	}
	if err != nil {
		b.opts.Logger.WarnContext(ctx, "inbox webhook failed", "id", e.ID, "error", err)
	}
}

var chatMarkup = strings.NewReplacer("`", `\x60`, "<", `\x3c`, ">", `\x3e`, "&", `\x26`)

// chatCode quotes a name so that a chat tool finds no link or mention in it. Three fit
// in Discord's 2,000 characters.
func chatCode(name string) string {
	return "`" + text.Clip(chatMarkup.Replace(text.OneLine(name)), 128) + "`"
}

type object = map[string]any

// payloads make the JSON from the message and the call's link, which may be empty.
var payloads = map[Format]func(message, link string) object{
	FormatText: func(message, link string) object { return object{"text": strings.TrimSpace(message + " " + link)} },
	FormatDiscord: func(message, link string) object {
		const suppressEmbeds = 1 << 2
		return object{"content": strings.TrimSpace(message + " " + link), "allowed_mentions": object{"parse": []string{}}, "flags": suppressEmbeds}
	},
	FormatTeams: teamsPayload,
}

func teamsPayload(message, link string) object {
	// A TextRun is not read as Markdown, as a TextBlock is.
	run := object{"type": "TextRun", "text": strings.ReplaceAll(message, "`", `"`)}
	card := object{"type": "AdaptiveCard", "version": "1.2", "body": []object{{"type": "RichTextBlock", "inlines": []object{run}}}}
	if link != "" {
		card["actions"] = []object{{"type": "Action.OpenUrl", "title": "Open the call", "url": link}}
	}
	attachment := object{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": nil, "content": card}
	return object{"type": "message", "attachments": []object{attachment}}
}

func post(ctx context.Context, address string, payload object) error {
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := webhookClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the answer has status %d", response.StatusCode)
	}
	return nil
}
