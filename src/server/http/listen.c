#include "server/http/listen.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/os.h"

/* Descriptors kept for the model's files, the event loop, and connections that are being refused. */
enum { SPARE_DESCRIPTORS = 192 };

/* Returns the socket, or -1 with errno set. Accepted sockets inherit its options. */
static int listen_at(const struct addrinfo *address) {
    int fd = os_socket_open(address->ai_family), on = 1;
    if (fd < 0) return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static listening_socket describe(int fd) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    socklen_t length = sizeof address;
    getsockname(fd, &address.any, &length);
    if (address.any.sa_family == AF_INET6)
        return (listening_socket){fd, ntohs(address.v6.sin6_port), IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr)};
    return (listening_socket){fd, ntohs(address.v4.sin_port), ntohl(address.v4.sin_addr.s_addr) >> 24 == 127};
}

pl_status listen_open(const char *host, unsigned port, listening_socket *out, pl_error *error) {
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
    int failure = getaddrinfo(host, service, &hints, &addresses);
    if (failure) return error_set(error, PL_ERR_IO, "cannot listen on %s: %s", host, gai_strerror(failure));

    int fd = -1, cause = 0;
    for (const struct addrinfo *address = addresses; address && fd < 0 && cause != EADDRINUSE;
         address = address->ai_next) {
        fd = listen_at(address);
        cause = errno;
    }
    freeaddrinfo(addresses);
    if (fd < 0)
        return error_set(error, PL_ERR_IO, "cannot listen on %s port %u: %s; choose another %s", host, port,
                         strerror(cause), cause == EADDRINUSE || cause == EACCES ? "--port" : "--host");
    *out = describe(fd);
    return PL_OK;
}

unsigned listen_reserve_descriptors(unsigned wanted) {
    rlim_t needed = (rlim_t)wanted + SPARE_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed) return wanted;
    struct rlimit raised = {MIN(needed, limit.rlim_max), limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
    return limit.rlim_cur > SPARE_DESCRIPTORS ? (unsigned)(limit.rlim_cur - SPARE_DESCRIPTORS) : 1;
}
