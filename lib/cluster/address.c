#include "cluster/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/number.h"

static bool is_name(const char *text) {
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-._", *c))
            return false;
    return *text;
}

// It may end in a zone: fe80::1%eth0.
static bool is_ipv6(const char *host) {
    DTF_AUTO_FREE char *number = dtf_strdup(host);
    char *zone = number;
    strsep(&zone, "%");
    struct in6_addr parsed;
    return inet_pton(AF_INET6, number, &parsed) == 1 && (!zone || is_name(zone));
}

static dtf_status parse_host(char *host, dtf_address *address) {
    size_t length = strlen(host);
    if (length == 0)
        return dtf_invalid("there is no host, expected one like localhost:2222");
    if (length > DTF_MAX_HOST)
        return dtf_invalid("the host has %zu characters, expected at most %d", length, DTF_MAX_HOST);
    if (host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        if (!is_ipv6(++host))
            return dtf_invalid("\"%s\" is not an IPv6 address", host);
    } else if (strchr(host, ':')) {
        return dtf_invalid("expected one host and one port, with an IPv6 host in brackets: [::1]:2222");
    } else if (!is_name(host)) {
        return dtf_invalid("\"%s\" is not a host's name", host);
    }
    for (char *c = host; *c && *c != '%'; c++)
        *c = (char)tolower((unsigned char)*c);
    (void)snprintf(address->host, sizeof address->host, "%s", host);
    return DTF_OK;
}

static dtf_status parse(char *text, dtf_address *address) {
    static const char scheme[] = "grpc://";
    if (strncmp(text, scheme, strlen(scheme)) == 0)
        text += strlen(scheme);
    if (strstr(text, "://"))
        return dtf_invalid("expected host:port, with no scheme but grpc://");
    char *colon = strrchr(text, ':');
    if (!colon || strchr(colon, ']'))
        return dtf_invalid("there is no port, expected host:port");
    *colon = '\0';
    DTF_TRY(parse_host(text, address));
    if (!dtf_parse_digits(colon + 1, 65535, &address->port))
        return dtf_invalid("the port is \"%.40s\", expected a number up to 65535", colon + 1);
    return DTF_OK;
}

dtf_status dtf_address_parse(const char *text, dtf_address *address) {
    *address = (dtf_address){0};
    DTF_AUTO_FREE char *copy = dtf_strdup(text);
    return dtf_context(parse(copy, address), "address \"%.300s\"", text);
}

dtf_address_phrase dtf_address_text(const dtf_address *address) {
    dtf_address_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
                   address->port);
    return phrase;
}
