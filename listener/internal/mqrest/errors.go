package mqrest

import (
	"fmt"
	"net/http"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// Errors is a refusal in the form that IBM MQ's callers read.
type Errors struct {
	Errors []ErrorEntry `json:"error"`
}

// An ErrorEntry is one of Errors, of which Barge sends only one.
type ErrorEntry struct {
	Type           string      `json:"type"`
	MsgID          string      `json:"msgId"`
	MessageID      string      `json:"messageId"`
	Message        string      `json:"message"`
	Explanation    string      `json:"explanation"`
	Action         string      `json:"action"`
	CompletionCode int         `json:"completionCode"`
	ReasonCode     wire.Reason `json:"reasonCode"`
}

const completionFailed = 2

// statuses stand in for the 409 of the JSON routes, which IBM MQ's callers do not expect.
var statuses = map[wire.Reason]int{
	wire.NotThisManager: http.StatusNotFound,
	wire.NoSubscription: http.StatusNotFound,
	wire.BadTopic:       http.StatusBadRequest,
	wire.PutInhibited:   http.StatusMethodNotAllowed,
	wire.GetInhibited:   http.StatusMethodNotAllowed,
	wire.HasAttachments: http.StatusNotImplemented,
	wire.QueueFull:      http.StatusServiceUnavailable,
	wire.InUse:          http.StatusServiceUnavailable,
	wire.TooManyHandles: http.StatusServiceUnavailable,
	wire.KernelAbsent:   http.StatusServiceUnavailable,
	wire.WrongQueueType: http.StatusBadRequest,
	wire.NotPersistent:  http.StatusBadRequest,
}

// WriteError is the API's httpcall.ErrorFormat.
func WriteError(w http.ResponseWriter, refused httpcall.Refusal) {
	if status, ok := statuses[refused.Reason]; ok {
		refused.Status = status
	}
	action := "Nothing was done. Mend the cause, and send the request again."
	if refused.Reason == wire.OutcomeUnknown {
		action = "The request may have taken effect. Find out before sending it again."
	}
	id := fmt.Sprintf("BRG%04dE", refused.Reason)
	httpcall.WriteJSON(w, refused.Status, Errors{Errors: []ErrorEntry{{
		Type:           "rest",
		MsgID:          id,
		MessageID:      id,
		Message:        id + ": " + refused.Text,
		Explanation:    refused.Text,
		Action:         action,
		CompletionCode: completionFailed,
		ReasonCode:     refused.Reason,
	}}})
}
