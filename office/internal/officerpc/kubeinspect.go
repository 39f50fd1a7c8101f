package officerpc

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
)

// To show users a firm's workloads or a pod's log, a server sends an HTTP request, an "inspection", to the host of its Kubernetes
// sandbox. These are the paths. Bodies are messages of the public Production service, or a gRPC status if the response isn't 200.
const (
	InspectWorkloads = "/workloads"
	InspectLog       = "/log"

	maxInspection = 3 << 20
)

// Inspect makes one inspection over conn, and closes conn. It runs on a server.
func Inspect(ctx context.Context, conn net.Conn, path string, question, answer proto.Message) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	silent := status.Error(codes.FailedPrecondition, "the firm's cluster does not answer; try again in a moment")
	body, err := proto.Marshal(question)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://cluster"+path, bytes.NewReader(body))
	if err != nil || request.Write(conn) != nil {
		return silent
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return silent
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxInspection)); err != nil {
		return status.Errorf(codes.FailedPrecondition, "the cluster's answer was cut short, or is over the limit of %d MiB", maxInspection>>20)
	}
	if response.StatusCode == http.StatusOK {
		return proto.Unmarshal(body, answer)
	}
	var refusal spb.Status
	if proto.Unmarshal(body, &refusal) != nil || refusal.GetCode() == int32(codes.OK) || refusal.GetCode() == int32(codes.Unknown) {
		return silent
	}
	return status.ErrorProto(&refusal)
}

// AnswerInspection answers Inspect. It runs on a host.
func AnswerInspection(w http.ResponseWriter, r *http.Request, workloads func(context.Context) (*api.ListWorkloadsResponse, error),
	log func(context.Context, *api.PodLogRequest) (*api.PodLog, error),
) {
	var answer proto.Message
	var question api.PodLogRequest
	body, err := io.ReadAll(io.LimitReader(r.Body, maxInspection))
	if err == nil && r.URL.Path == InspectWorkloads {
		answer, err = workloads(r.Context())
	} else if err == nil {
		if err = proto.Unmarshal(body, &question); err == nil {
			answer, err = log(r.Context(), &question)
		}
	}
	if err == nil {
		body, err = proto.Marshal(answer)
	}
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		body, _ = proto.Marshal(status.Convert(err).Proto()) // If Marshal fails, the body is empty, which Inspect treats as no answer.
	}
	_, _ = w.Write(body) // A server that has hung up needs no answer.
}
