package aws

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/smithy-go"

	"github.com/lastcall-agent/lastcall/internal/notice/metadata"
)

var errNoSuchHook = errors.New("there is no lifecycle hook")

// group is this instance's Auto Scaling group. Credentials, region and
// endpoint follow the SDK's usual rules; nothing is loaded until it is needed.
type group struct {
	url, hook string

	mu     sync.Mutex
	member *member
}

// member is the instance, as the Auto Scaling API knows it.
type member struct {
	api             *autoscaling.Client
	instance, group *string
}

// newGroup returns the group of the instance whose metadata is at url. hook
// names the lifecycle hook that holds a terminating instance for us.
func newGroup(url, hook string) *group { return &group{url: url, hook: hook} }

// roleClient fetches the instance role's credentials, with no proxy and no redirect.
func roleClient(url string) *imds.Client {
	return imds.New(imds.Options{Endpoint: url, HTTPClient: metadata.New(url), ClientEnableState: imds.ClientEnabled})
}

func (g *group) find(ctx context.Context) (*member, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.member != nil {
		return g.member, nil
	}
	keys := newClient(g.url)
	id, err := keys.get(ctx, "instance-id")
	if err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) { o.Client = roleClient(g.url) }))
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		region, err := keys.get(ctx, "placement/region")
		if err != nil {
			return nil, err
		}
		cfg.Region = strings.TrimSpace(string(region))
	}

	m := &member{api: autoscaling.NewFromConfig(cfg), instance: new(strings.TrimSpace(string(id)))}
	found, err := m.api.DescribeAutoScalingInstances(ctx, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: []string{*m.instance}})
	switch {
	case err != nil:
		return nil, fmt.Errorf("find the instance's group: %w", err)
	case len(found.AutoScalingInstances) == 0:
		return nil, fmt.Errorf("instance %s is in no Auto Scaling group", *m.instance)
	}
	m.group = found.AutoScalingInstances[0].AutoScalingGroupName
	g.member = m
	return m, nil
}

// timeout returns how long the hook waits for a heartbeat.
func (g *group) timeout(ctx context.Context) (time.Duration, error) {
	m, err := g.find(ctx)
	if err != nil {
		return 0, err
	}
	found, err := m.api.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: m.group})
	if err != nil {
		return 0, err
	}
	for _, hook := range found.LifecycleHooks {
		if aws.ToString(hook.LifecycleHookName) == g.hook {
			return time.Duration(aws.ToInt32(hook.HeartbeatTimeout)) * time.Second, nil
		}
	}
	return 0, fmt.Errorf("%w %q in group %s; check --aws-lifecycle-hook", errNoSuchHook, g.hook, aws.ToString(m.group))
}

// notHolding reports whether an error says that no lifecycle action is under way.
func notHolding(err error) bool {
	refused, ok := errors.AsType[smithy.APIError](err)
	return ok && strings.Contains(refused.ErrorMessage(), "No active Lifecycle Action")
}

func (g *group) heartbeat(ctx context.Context) error {
	m, err := g.find(ctx)
	if err == nil {
		_, err = m.api.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
			AutoScalingGroupName: m.group, InstanceId: m.instance, LifecycleHookName: &g.hook,
		})
	}
	return err
}

func (g *group) complete(ctx context.Context) error {
	m, err := g.find(ctx)
	if err == nil {
		_, err = m.api.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: m.group, InstanceId: m.instance, LifecycleHookName: &g.hook,
			LifecycleActionResult: aws.String("CONTINUE"), // ABANDON would skip other people's hooks.
		})
	}
	return err
}

// terminate ends the instance and leaves the group's capacity as it is, so
// that the group starts another.
func (g *group) terminate(ctx context.Context) error {
	m, err := g.find(ctx)
	if err == nil {
		_, err = m.api.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: m.instance, ShouldDecrementDesiredCapacity: new(false),
		})
	}
	return err
}
