package exoscale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	v3 "github.com/exoscale/egoscale/v3"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// Exoscale documents no codes for these, so the wording is all there is to go by.
var (
	saysProtected  = regexp.MustCompile(`(?i)instance protection`)
	saysQuota      = regexp.MustCompile(`(?i)\bquota\b|maximum number|(resource|usage|instance) limit|usage of resource .* exceeded`)
	saysWrongState = regexp.MustCompile(`(?i)\bonly [a-z ]+ instances can\b`)
	saysNoRoom     = regexp.MustCompile(`(?i)capacity|(not enough|insufficient) resources|no \w+ (host|hypervisor)|out of stock`)
)

// requestError has a text that is safe to log, and keeps its cause for errors.Is.
type requestError struct {
	text        string
	kind, cause error
}

func (e *requestError) Error() string   { return e.text }
func (e *requestError) Unwrap() []error { return []error{e.kind, e.cause} }

// explain gives an error of the SDK its kind. A 404 is never ErrNotFound: only a caller knows when it means
// that an instance is gone, and asks instanceIsGone.
func (z *zone) explain(doing string, err error) error {
	return z.explainAs(cloud.ErrTransient, doing, err)
}

// explainCreate is explain for a request that is not safe to send again.
func (z *zone) explainCreate(doing string, err error) error {
	return z.explainAs(cloud.ErrUnknownOutcome, doing, err)
}

func (z *zone) explainAs(unsure error, doing string, err error) error {
	if err == nil {
		return nil
	}
	text, kind := err.Error(), unsure
	if reply, ok := errors.AsType[*v3.APIError](err); ok {
		text, kind = describeReply(reply), kindOfReply(reply, unsure)
		if errors.Is(kind, cloud.ErrQuota) {
			text = "over quota: " + text // Exoscale's own words do not say so
		}
		if reply.StatusCode == http.StatusNotFound && judgeNotFound(reply) != notFoundNamed {
			text = "the answer may not be Exoscale's own, so check api_endpoint and any proxy: " + text
		}
	}
	// The HTTP layer knows better whether the request was sent.
	for _, given := range []error{cloud.ErrTransient, cloud.ErrInvalid, cloud.ErrUnknownOutcome} {
		if errors.Is(err, given) {
			kind = given
		}
	}
	return &requestError{text: fmt.Sprintf("%s %s: %s", doing, z.where(), z.secrets.Quote(text)), kind: kind, cause: err}
}

// mayPass is true after an outage or a lost reply.
func mayPass(err error) bool {
	return errors.Is(err, cloud.ErrTransient) || errors.Is(err, cloud.ErrUnknownOutcome)
}

// refusedForState is true if the reason may be the instance's state. Exoscale answers that with 400, as it does a bad request.
func refusedForState(err error) bool {
	badRequest := errors.Is(err, v3.ErrBadRequest) || errors.Is(err, v3.ErrUnprocessableEntity)
	return errors.Is(err, cloud.ErrConflict) || (badRequest && errors.Is(err, cloud.ErrInvalid))
}

// blameState makes a refusal ErrConflict if the instance was between two states at one of the reads around it.
func blameState(refusal error, reads ...*v3.Instance) error {
	if !refusedForState(refusal) {
		return refusal
	}
	for _, read := range reads {
		if read != nil && !isSteady(stateOf(read.State)) {
			return cloud.Errorf(cloud.ErrConflict, "%v; the instance's state is %q", refusal, read.State)
		}
	}
	return refusal
}

// explainChange is explain for a write to an instance that was read just before.
func (z *zone) explainChange(ctx context.Context, doing string, before *v3.Instance, err error) error {
	refusal := z.explain(doing, err)
	if !refusedForState(refusal) {
		return refusal
	}
	after, _ := z.readInstance(ctx, string(before.ID)) // without it, the refusal stands as it is
	return blameState(refusal, after, before)
}

func describeReply(reply *v3.APIError) string {
	parts := []string{reply.Message, reply.Title, reply.Detail}
	for _, entry := range reply.Errors {
		parts = append(parts, strings.TrimSpace(entry.Location+" "+entry.Detail))
	}
	parts = slices.Compact(slices.DeleteFunc(parts, func(part string) bool { return part == "" }))
	return fmt.Sprintf("HTTP %d: %s", reply.StatusCode, cmp.Or(strings.Join(parts, "; "), http.StatusText(reply.StatusCode)))
}

func kindOfReply(reply *v3.APIError, unsure error) error {
	status := reply.StatusCode
	if status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return cloud.ErrTransient
	}
	if status >= http.StatusInternalServerError || (status == http.StatusNotFound && judgeNotFound(reply) != notFoundNamed) {
		return unsure
	}
	if kind := kindOfText(describeReply(reply)); kind != nil {
		return kind
	}
	if status == http.StatusConflict || status == http.StatusPreconditionFailed || status == http.StatusLocked {
		return cloud.ErrConflict
	}
	return cloud.ErrInvalid
}

func kindOfText(text string) error {
	switch {
	case saysProtected.MatchString(text):
		return cloud.ErrRefused
	case saysQuota.MatchString(text):
		return cloud.ErrQuota
	case saysNoRoom.MatchString(text):
		return cloud.ErrNoCapacity
	case saysWrongState.MatchString(text):
		return cloud.ErrConflict
	}
	return nil
}

// failure returns the error of an operation that has ended badly, which is never ErrTransient.
func (z *zone) failure(doing string, op *v3.Operation) error {
	if op.State != v3.OperationStateFailure && op.State != v3.OperationStateTimeout {
		return nil
	}
	err := fmt.Errorf("%s %s: the operation ended in %s (%s): %s", doing, z.where(), op.State,
		z.secrets.Quote(cmp.Or(string(op.Reason), "no reason given")), z.secrets.Quote(cmp.Or(op.Message, "no message")))
	kind := kindOfText(op.Message)
	if kind == nil {
		switch op.Reason {
		case v3.OperationReasonBusy, v3.OperationReasonConflict:
			kind = cloud.ErrConflict
		case v3.OperationReasonIncorrect, v3.OperationReasonForbidden, v3.OperationReasonUnsupported:
			kind = cloud.ErrInvalid
		default:
			return err
		}
	}
	return cloud.Errorf(kind, "%w", err)
}

// lacks is the error for a reply without a field that must not be taken as empty.
func (z *zone) lacks(doing, field string) error {
	return cloud.Errorf(cloud.ErrTransient, "%s %s: the reply has no %s", doing, z.where(), field)
}
