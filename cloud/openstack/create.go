package openstack

import (
	"context"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/nomad-cloud-target/nomad-cloud-target/cloud"
)

// launchIDs is an offer's Resolved: what its names stand for.
type launchIDs struct {
	image, flavor            string
	networks, securityGroups []string
	keyName, serverGroup     string
	volumeTypes              map[string]string // IDs, by the policy's text
	// imageHasVolumes is true if the image brings its own boot volume.
	imageHasVolumes bool
}

type createRequest struct {
	Server newServer         `json:"server"`
	Hints  map[string]string `json:"os:scheduler_hints,omitempty"`
}

type newServer struct {
	Name           string              `json:"name"`
	Image          string              `json:"imageRef,omitempty"`
	Flavor         string              `json:"flavorRef"`
	Zone           string              `json:"availability_zone,omitempty"`
	Networks       any                 `json:"networks"` // a list, or "auto"
	SecurityGroups []map[string]string `json:"security_groups,omitempty"`
	KeyName        string              `json:"key_name,omitempty"`
	ConfigDrive    bool                `json:"config_drive,omitempty"`
	UserData       string              `json:"user_data,omitempty"`
	Tags           []string            `json:"tags"`
	Metadata       map[string]string   `json:"metadata,omitempty"`
	Disks          []disk              `json:"block_device_mapping_v2,omitempty"`
}

type disk struct {
	BootIndex        int    `json:"boot_index"`
	Image            string `json:"uuid,omitempty"`
	Source           string `json:"source_type"`
	Destination      string `json:"destination_type"`
	GiB              int    `json:"volume_size,omitempty"`
	Type             string `json:"volume_type,omitempty"`
	DeleteWithServer bool   `json:"delete_on_termination"`
}

// Create implements cloud.Provider.
func (p *provider) Create(ctx context.Context, launch cloud.Launch) (cloud.Ref, error) {
	ids, ok := launch.Offer.Resolved.(launchIDs)
	switch {
	case !ok:
		return cloud.Ref{}, cloud.Errorf(cloud.ErrInvalid, "cannot create server %s: its offer did not come from Resolve", launch.Name)
	case len(launch.UserData) > maxUserData:
		return cloud.Ref{}, cloud.Errorf(cloud.ErrInvalid, "cannot create server %s: its user data is %d bytes, and Nova takes %d",
			launch.Name, len(launch.UserData), maxUserData)
	}
	body := p.createRequest(launch, ids)
	r := request{service: nova, method: http.MethodPost, path: "servers", body: body, doing: "create server " + launch.Name}
	p.secrets.SentUserData(launch.UserData)
	p.secrets.Sent(slices.Collect(maps.Values(p.serverSpec.metadata))...)
	if len(ids.volumeTypes) > 0 {
		r.microversion = volumeTypeMicroversion
	}
	created, err := get[resource](ctx, p.session, r, "server")
	switch {
	case refusedWith(err, http.StatusBadRequest, "availability zone is not available"):
		return cloud.Ref{}, cloud.Errorf(cloud.ErrNoCapacity, "%v", err)
	case errors.Is(err, cloud.ErrConflict): // such as an ambiguous network; there is no instance yet whose state could change
		return cloud.Ref{}, cloud.Errorf(cloud.ErrInvalid, "%v", err)
	case err != nil:
		return cloud.Ref{}, notAbsence(err)
	case created.ID == "":
		return cloud.Ref{}, r.unreadable(errors.New("the server has no ID"))
	}
	return cloud.Ref{ID: created.ID, Zone: launch.Offer.Zone}, nil
}

func (p *provider) createRequest(launch cloud.Launch, ids launchIDs) createRequest {
	metadata := launch.Marks.Labels()
	maps.Copy(metadata, p.serverSpec.metadata)
	body := createRequest{Server: newServer{
		Name: launch.Name, Image: ids.image, Flavor: ids.flavor, Zone: launch.Offer.Zone,
		Networks: "auto", SecurityGroups: objects("name", ids.securityGroups),
		KeyName: ids.keyName, ConfigDrive: p.serverSpec.configDrive,
		UserData: base64.StdEncoding.EncodeToString(launch.UserData),
		Tags:     p.serverSpec.serverTags(p.pool), Metadata: metadata,
	}}
	if len(ids.networks) > 0 {
		body.Server.Networks = objects("uuid", ids.networks)
	}
	if p.serverSpec.volumeGiB > 0 {
		body.Server.Image = ""
	}
	body.Server.Disks = p.disks(ids)
	if ids.serverGroup != "" {
		body.Hints = map[string]string{"group": ids.serverGroup}
	}
	return body
}

func (p *provider) disks(ids launchIDs) []disk {
	var disks []disk
	switch {
	case p.serverSpec.volumeGiB > 0:
		disks = []disk{{Image: ids.image, Source: "image", Destination: "volume",
			GiB: p.serverSpec.volumeGiB, Type: ids.volumeTypes[p.serverSpec.volumeType], DeleteWithServer: true}}
	case len(p.serverSpec.dataVolumes) > 0 && !ids.imageHasVolumes:
		// Once there is a list of disks, Nova wants the one to boot from in it.
		disks = []disk{{Image: ids.image, Source: "image", Destination: "local", DeleteWithServer: true}}
	}
	for _, v := range p.serverSpec.dataVolumes {
		disks = append(disks, disk{BootIndex: -1, Source: "blank", Destination: "volume",
			GiB: v.gib, Type: ids.volumeTypes[v.typeName], DeleteWithServer: true})
	}
	return disks
}

func objects(key string, values []string) []map[string]string {
	var all []map[string]string
	for _, value := range values {
		all = append(all, map[string]string{key: value})
	}
	return all
}
