/* pyxphi's remote agent: samples one file on its own clock, and streams the readings back.
 *
 *     cc -std=c99 -O2 -o pyxphi-agent agent.c        (add -lrt before glibc 2.17, as on the Phi)
 *     pyxphi-agent [FILE]
 *
 * Lines on standard output, with times in nanoseconds of CLOCK_MONOTONIC:
 *     pyxphi-agent 1         once, at the start
 *     P TOKEN TIME           at once, for each line "TOKEN PERIOD" on standard input
 *     S TIME ERRNO TEXT      once a PERIOD; TEXT is the file, on one line
 *
 * It ends with its input or its output, and when the input stays silent: a link can die without
 * either end being told. */
#define _POSIX_C_SOURCE 200112L

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000LL
#define SILENCE_LIMIT_NS (10 * NS_PER_S)

static long long period_ns; /* 0 until the host has spoken */

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* The alarm also ends an agent that is stuck in a read or in a write. */
static void expect_host(void) { alarm((unsigned)((SILENCE_LIMIT_NS + 3 * period_ns) / NS_PER_S)); }

static void send_lines(void) {
    if (fflush(stdout)) exit(0);
}

static void sample(const char *path) {
    char text[512];
    long long start_ns = now_ns();
    int fd = open(path, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    int status = length < 0 ? errno : 0;
    long long time_ns = start_ns + (now_ns() - start_ns) / 2;
    if (fd >= 0) close(fd);
    if (length < 0) length = 0;
    for (ssize_t i = 0; i < length; i++) {
        if (text[i] == '\n' || text[i] == '\r') text[i] = ' ';
    }
    printf("S %lld %d %.*s\n", time_ns, status, (int)length, text);
    send_lines();
}

static void answer_pings(void) {
    static char input[4096];
    static size_t filled;
    ssize_t length = read(STDIN_FILENO, input + filled, sizeof input - 1 - filled);
    long long arrival_ns = now_ns(), token, asked_ns;
    char *line = input, *end;
    if (length <= 0) exit(0);
    input[filled + (size_t)length] = 0;
    for (; (end = strchr(line, '\n')); line = end + 1) {
        *end = 0;
        if (sscanf(line, "%lld %lld", &token, &asked_ns) != 2 || asked_ns <= 0) continue;
        period_ns = asked_ns;
        printf("P %lld %lld\n", token, arrival_ns);
    }
    filled = strlen(line);
    memmove(input, line, filled);
    send_lines();
    expect_host();
}

static int has_input_within(long long wait_ns) {
    struct timespec wait = {wait_ns / NS_PER_S, wait_ns % NS_PER_S};
    fd_set input;
    FD_ZERO(&input);
    FD_SET(STDIN_FILENO, &input);
    int count = pselect(STDIN_FILENO + 1, &input, NULL, NULL, &wait, NULL);
    if (count < 0 && errno != EINTR) exit(1);
    return count > 0;
}

int main(int count, char **arguments) {
    const char *path = count > 1 ? arguments[1] : "/sys/class/micras/power";
    if (count > 2 || path[0] == '-') {
        fputs("usage: pyxphi-agent [FILE]\n", stderr);
        return 2;
    }
    if (access(path, R_OK)) {
        fprintf(stderr, "pyxphi-agent: %s: %s\n", path, strerror(errno));
        return 1;
    }
    expect_host();
    puts("\npyxphi-agent 1");
    send_lines();
    while (!period_ns) answer_pings();
    for (long long due_ns = now_ns();;) {
        long long wait_ns = due_ns - now_ns();
        if (has_input_within(wait_ns > 0 ? wait_ns : 0)) answer_pings();
        if (now_ns() < due_ns) continue;
        sample(path);
        due_ns += ((now_ns() - due_ns) / period_ns + 1) * period_ns;
    }
}
