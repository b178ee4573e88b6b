#include "net/strangers.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

static const double least_stay = 1;

typedef struct {
    int fd;        // its owner's, which only names it here
    int duplicate; // libmicrohttpd may close the other without a word, and its number may be used again
    double arrived;
} stranger;

struct dtf_strangers {
    pthread_mutex_t lock;
    stranger items[DTF_MAX_STRANGERS]; // oldest first
    size_t count;
};

static void forget_at(dtf_strangers *strangers, size_t index) {
    stranger *place = &strangers->items[index];
    close(place->duplicate);
    memmove(place, place + 1, (--strangers->count - index) * sizeof *place);
}

static void forget(dtf_strangers *strangers, int fd) {
    for (size_t i = strangers->count; i-- > 0;)
        if (strangers->items[i].fd == fd)
            forget_at(strangers, i);
}

static void cut_oldest(dtf_strangers *strangers) {
    shutdown(strangers->items[0].duplicate, SHUT_RDWR);
    forget_at(strangers, 0);
}

dtf_strangers *dtf_strangers_new(void) {
    dtf_strangers *strangers = DTF_NEW(dtf_strangers);
    pthread_mutex_init(&strangers->lock, NULL);
    return strangers;
}

void dtf_strangers_free(dtf_strangers *strangers) {
    while (strangers->count > 0)
        cut_oldest(strangers);
    pthread_mutex_destroy(&strangers->lock);
    free(strangers);
}

double dtf_strangers_room_at(dtf_strangers *strangers) {
    pthread_mutex_lock(&strangers->lock);
    double time = strangers->count < DTF_MAX_STRANGERS ? -INFINITY : strangers->items[0].arrived + least_stay;
    pthread_mutex_unlock(&strangers->lock);
    return time;
}

bool dtf_strangers_add(dtf_strangers *strangers, int fd, double now) {
    pthread_mutex_lock(&strangers->lock);
    forget(strangers, fd);
    if (strangers->count == DTF_MAX_STRANGERS)
        cut_oldest(strangers);
    int duplicate = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (duplicate >= 0)
        strangers->items[strangers->count++] = (stranger){fd, duplicate, now};
    pthread_mutex_unlock(&strangers->lock);
    return duplicate >= 0;
}

void dtf_strangers_remove(dtf_strangers *strangers, int fd) {
    pthread_mutex_lock(&strangers->lock);
    forget(strangers, fd);
    pthread_mutex_unlock(&strangers->lock);
}

void dtf_strangers_cut_oldest(dtf_strangers *strangers) {
    pthread_mutex_lock(&strangers->lock);
    if (strangers->count > 0)
        cut_oldest(strangers);
    pthread_mutex_unlock(&strangers->lock);
}

double dtf_strangers_cut_overdue(dtf_strangers *strangers, double now) {
    pthread_mutex_lock(&strangers->lock);
    while (strangers->count > 0 && strangers->items[0].arrived + DTF_STRANGER_SECONDS <= now)
        cut_oldest(strangers);
    double next = strangers->count > 0 ? strangers->items[0].arrived + DTF_STRANGER_SECONDS : INFINITY;
    pthread_mutex_unlock(&strangers->lock);
    return next;
}
