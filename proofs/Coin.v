(** Two tosses of a coin, to show that the hypotheses about laws can be met. Heads (draw 1) pays 1 or more,
    and tails (draw 0) pays 0 or more. Each has a mass between 1/4 and 3/4. *)

From VerifiedBounds Require Import Ranks Smoothing.

Definition tosses : system unit := Build_system unit (fun _ _ _ _ _ => True) 2 1 (conj Rlt_0_1 (Rle_refl 1)).
Definition biased (_ : nat) (_ : unit) (n : nat) (p : nat -> R) : Prop :=
  n = 2%nat /\ forall i, (i < 2)%nat -> 1 / 4 <= p i <= 3 / 4.
Definition pays (_ : nat) (_ : unit) (i : nat) (o : outcome unit) : Prop := terminal o = false /\ INR i <= reward o.
Definition early (k : nat) (_ : unit) : Prop := k = 0%nat \/ k = 1%nat.

Lemma early_closed : closed tosses pays early.
Proof. intros k x i o [->| ->] _; [now right|]. unfold ends. rewrite Bool.orb_true_r. discriminate. Qed.

Theorem coin_mean t : lawful t -> plays tosses biased pays 0 tt t -> 1 / 2 <= mean t (earned tosses).
Proof.
  intros laws play. apply Rle_trans with ((2 - INR 0) / 4); [simpl; lra|].
  apply (mean_bound tosses biased pays early (fun k _ => (2 - INR k) / 4) early_closed) with (x := tt);
    [|assumption..|now left].
  intros k x n p o step [one _] [-> masses] paid.
  destruct (paid 0%nat) as [on0 ?], (paid 1%nat) as [on1 ?]; auto. specialize (masses 1%nat ltac:(lia)).
  unfold worth, ends. cbn [sum] in *. rewrite on0, on1. destruct step as [->| ->]; simpl in *; nra.
Qed.

Definition lanes (k : nat) (_ : unit) (theta : R) : R :=
  if Rle_dec theta 0 then 0 else if Rle_dec theta 1 then (3 / 4) ^ (2 - k) else 1.

Theorem coin_lane t : lawful t -> plays tosses biased pays 0 tt t -> chance_below tosses 1 t <= 9 / 16.
Proof.
  intros laws play. apply Rle_trans with (lanes 0 tt 1); [|unfold lanes; repeat destruct (Rle_dec _ _); simpl; lra].
  apply (lane_bound tosses biased pays early lanes (fun k x theta i => lanes (S k) x (theta - INR i)) early_closed);
    [| |assumption..|now left].
  - intros k x theta i o step [on paid]. exists (INR i). split; [assumption|]. unfold risk, ends, lanes, below.
    rewrite on. destruct step as [->| ->]; simpl; repeat destruct (Rle_dec _ _); try destruct (Rlt_dec _ _); lra.
  - intros k x theta n p step [one _] [-> masses]. specialize (masses 1%nat ltac:(lia)). unfold lanes.
    destruct step as [->| ->]; simpl in *; repeat destruct (Rle_dec _ _); lra.
Qed.

Definition poor (i : nat) : R := if (i =? 0)%nat then 3 / 4 else 1 / 4.
Definition toss (after : tree) : tree :=
  Draw 2 poor (fun i => Build_outcome unit false (INR i) false tt) (fun _ => after).

Lemma poor_law : law 2 poor.
Proof. unfold poor. split; [|intros [|i] _]; simpl; lra. Qed.

(** One adversary attains both bounds. *)
Theorem coin_attained : let t := toss (toss Over) in
  lawful t /\ plays tosses biased pays 0 tt t /\ mean t (earned tosses) = 1 / 2 /\ chance_below tosses 1 t = 9 / 16.
Proof.
  assert (forall i, 1 / 4 <= poor i <= 3 / 4) by (unfold poor; intros [|i]; simpl; lra).
  split; [|split; [|split]].
  - repeat split; try apply poor_law; assumption.
  - repeat split; try apply H; apply Rle_refl.
  - unfold earned; simpl. unfold poor; simpl. lra.
  - unfold chance_below, below, earned; simpl. unfold poor; simpl. repeat destruct (Rlt_dec _ _); lra.
Qed.

(** Take any number of tosses, each bounded by its own pay. A point at or below all of them has more than half
    the law under it with chance 2^-n at most. *)
Theorem coin_rank n x :
  (forall l, Forall (fun i => x l <= INR i) l) ->
  sampled 2 poor n (fun l => below (1 / 2) (under 2 poor INR (x l))) <= (1 - 1 / 2) ^ n.
Proof.
  intros least. rewrite <- tail_without_misses.
  apply (order_statistic_bound 2 poor INR poor_law n (map INR)); [lra | |]; intros l _.
  - induction l; constructor; auto using Rle_refl.
  - specialize (least l). revert least. generalize (x l). unfold count, less.
    induction 1; simpl; [|destruct (Rlt_dec _ _); [lra|]]; auto.
Qed.

Theorem coin_band : 1 / 4 <= average 2 poor INR.
Proof.
  eapply Rle_trans;
    [|apply (band_bound 2 poor INR poor_law 0 (fun _ => 1) (fun j => if (j =? 0)%nat then 3 / 4 else 1) 0)];
    simpl; intros; try lra; auto using pos_INR.
  replace j with O by lia. unfold under, chance, average, less, poor; simpl. repeat destruct (Rlt_dec _ _); lra.
Qed.

(** A unit jump at 1 that belongs to the cell above, seen from [0, 1] through the coin. Tails puts it on the
    cell's far end, so its mass counts although no edge is ever strictly inside the cell. *)
Definition stair : R -> R := smoothed 1 2 0 0 (fun _ => 1) (fun _ => 1) (fun _ => 1) (fun _ => 0) poor INR.

Theorem coin_chord t : 0 <= t <= 1 -> (1 - t) * stair 0 + t * stair (0 + 1) - 3 / 4 <= stair (0 + t * 1).
Proof.
  intros along.
  eapply Rle_trans;
    [|apply (chord_bound 0 1 t Rlt_0_1 along) with (near := fun _ i => (i =? 0)%nat) (P := fun _ => 3 / 4)].
  - fold stair. simpl. rewrite Rabs_R1, Rmax_left; lra.
  - apply poor_law.
  - intros; lra.
  - unfold meets. intros j [|[|i]] _ ?; simpl; [reflexivity | lra | lia].
  - intros. unfold poor; simpl; lra.
Qed.

Theorem far_end_counts : stair (1 / 2) < (stair 0 + stair 1) / 2.
Proof. unfold stair, smoothed, broken, jump, poor; simpl. repeat (destruct (Rlt_dec _ _); try lra). Qed.
