#include <stdio.h>

int main(void) {
    puts("paceline " PACELINE_VERSION);
    return 0;
}
