FROM mambaorg/micromamba:2

# conda-forge has a CPU-only torch. pip's default build for Linux brings gigabytes of CUDA.
# Keep the version equal to the one in constraints.txt, so that pip leaves it in place.
RUN micromamba install --yes --name base --override-channels --channel conda-forge \
        python=3.11 pip pytorch-cpu=2.13.0 \
    && micromamba clean --all --yes

# Health checks and `docker compose exec` skip the entrypoint that activates the environment.
ENV PATH=/opt/conda/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CASEBOOK_HOME=/var/lib/casebook \
    HF_HOME=/var/cache/models

COPY --chown=$MAMBA_USER:$MAMBA_USER . /tmp/casebook
RUN pip install --no-cache-dir --constraint /tmp/casebook/constraints.txt /tmp/casebook

# A new volume takes the owner of the folder that it covers.
USER root
RUN install --directory --owner=$MAMBA_USER --group=$MAMBA_USER $CASEBOOK_HOME $HF_HOME
USER $MAMBA_USER
WORKDIR $CASEBOOK_HOME

EXPOSE 8000
CMD ["casebook", "serve", "--host", "0.0.0.0", "--port", "8000"]
