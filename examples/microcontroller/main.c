/* Classifies rows of floats. They come from a file on the host here, and would come from sensors. */
#include <stdio.h>

#include "model.h"

int main(void) {
    float row[model_COLUMNS], log_joint[model_CLASSES];
    FILE *rows = fopen("rows.bin", "rb");
    if (!rows) return 1;
    while (fread(row, sizeof row, 1, rows) == 1) {
        const int best = model_predict(row, log_joint);
        printf("%d %d\n", best, model_certified(log_joint));
    }
    return fclose(rows);
}
