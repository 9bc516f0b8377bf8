#include "accept/fabric/rails.h"

#include <math.h>

#include "comm/placement.h"

void rails_find(struct fabric *fabric, size_t host)
{
    const char *name = fabric->crew->hosts[host].name;
    json_object *environment = json_get(fabric->crew->nodes, name);
    json_object *ports = json_get(environment, "rdma_ports");
    const char *choice =
        json_get_string(json_get(json_get(environment, "nccl"), "variables"), "NCCL_IB_HCA");
    double count = 0;
    double fastest_gbps = 0;
    for (size_t index = 0; index < json_length(ports); index++) {
        const char *port = json_get_string(json_at(ports, index), "port");
        double rate_gbps = json_get_number(json_at(ports, index), "rate_gbps");
        if (port == NULL || isnan(rate_gbps) || !placement_allows_port(choice, port) ||
            fabric_is_storage_port(&fabric->spec->fabric, path_join(name, port).text)) {
            continue;
        }
        strings_add(&fabric->nodes[host].ports, port);
        count = rate_gbps > fastest_gbps ? 1 : count + (rate_gbps == fastest_gbps);
        fastest_gbps = fmax(fastest_gbps, rate_gbps);
    }
    if (json_length(ports) > 0) {
        report_value(fabric->crew->reporter, "fabric.rails", name, count, "rails");
        report_value(fabric->crew->reporter, "fabric.rail_rate", name, fastest_gbps, "Gb/s");
    }
}
