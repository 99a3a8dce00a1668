package kafka

import (
	"context"

	"github.com/IBM/sarama"
)

// coordinator is the broker in charge of a group or a transactional id. One call runs at a time.
type coordinator struct {
	cluster *cluster
	kind    sarama.CoordinatorType
	id      string
	refusal func(addr, id string, code sarama.KError) error
	addr    string // empty until found, and after any failure
}

// call sends a request to the coordinator. The request returns its error code.
func (co *coordinator) call(ctx context.Context, request func(*sarama.Broker) (sarama.KError, error)) error {
	addr, err := co.find(ctx)
	if err != nil {
		return err
	}
	co.addr = ""
	var code sarama.KError
	err = co.cluster.call(ctx, addr, func(b *sarama.Broker) (err error) {
		code, err = request(b)
		return err
	})
	if err != nil {
		return err
	}
	if code != sarama.ErrNoError {
		return co.refusal(addr, co.id, code)
	}
	co.addr = addr
	return nil
}

func (co *coordinator) find(ctx context.Context) (string, error) {
	if co.addr != "" {
		return co.addr, nil
	}
	var resp *sarama.FindCoordinatorResponse
	addr, err := co.cluster.callAny(ctx, func(b *sarama.Broker) (err error) {
		resp, err = b.FindCoordinator(&sarama.FindCoordinatorRequest{
			Version: 2, CoordinatorKey: co.id, CoordinatorType: co.kind,
		})
		return err
	})
	switch {
	case err != nil:
		return "", err
	case resp.Err != sarama.ErrNoError:
		return "", co.refusal(addr, co.id, resp.Err)
	case resp.Coordinator == nil:
		return "", co.refusal(addr, co.id, sarama.ErrConsumerCoordinatorNotAvailable)
	}
	return resp.Coordinator.Addr(), nil
}
